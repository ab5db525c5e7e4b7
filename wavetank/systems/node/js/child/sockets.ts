// Two ends of a connection in memory, so that Node's own HTTP/1 code runs with no real socket.

import { Duplex } from "node:stream";
import { Timeout } from "./timers.ts";

export class Socket extends Duplex {
  readonly connecting = false;
  readonly remoteAddress = "127.0.0.1";
  private peer: Socket = this;
  private idleTimer: Timeout | undefined;

  static pair(): [Socket, Socket] {
    const near = new Socket();
    const far = new Socket();
    near.peer = far;
    far.peer = near;
    return [near, far];
  }

  override _read(): void {}

  override _write(chunk: Buffer, _: BufferEncoding, done: () => void): void {
    this.idleTimer?.refresh();
    this.peer.idleTimer?.refresh();
    this.peer.push(chunk);
    done();
  }

  override _final(done: () => void): void {
    this.peer.push(null);
    done();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    this.idleTimer?.close();
    this.peer.push(null);
    done(error);
  }

  setTimeout(ms: number, callback?: () => void): this {
    this.idleTimer?.close();
    this.idleTimer = ms ? new Timeout(() => this.emit("timeout"), ms, [], false) : undefined;
    if (ms && callback) this.once("timeout", callback);
    return this;
  }

  address(): object {
    return { address: "127.0.0.1", family: "IPv4", port: 0 };
  }

  setNoDelay(): this {
    return this;
  }

  setKeepAlive(): this {
    return this;
  }

  ref(): this {
    return this;
  }

  unref(): this {
    return this;
  }
}
