// `node:fs` and `node:fs/promises`, on the simulated disk.
//
// Each function is written once, as the call that it makes to the simulator. Its three forms (with
// a promise, with a callback, and synchronous) are made from that.

import * as real from "node:fs";
import { promisify } from "node:util";
import { CALLS, type Call, type FileOptions } from "./file-calls.ts";
import * as life from "./life.ts";
import { abortError } from "./timers.ts";

type AnyFunction = (...args: unknown[]) => unknown;
type Describe = (...args: unknown[]) => Call;
type AsyncFunction = (...args: unknown[]) => Promise<unknown>;

const described = Object.entries(CALLS) as [string, Describe][];
const asynchronous = Object.fromEntries(
  described.map(([name, describe]) => [name, withPromise(describe)]),
) as Record<keyof typeof CALLS, AsyncFunction>;

class FileHandle {
  readonly fd: number;

  constructor(fd: number) {
    this.fd = fd;
  }

  readFile = (...args: unknown[]): Promise<unknown> => asynchronous.readFile(this.fd, ...args);
  writeFile = (...args: unknown[]): Promise<unknown> => asynchronous.writeFile(this.fd, ...args);
  appendFile = this.writeFile;
  truncate = (size?: number): Promise<unknown> => asynchronous.ftruncate(this.fd, size);
  stat = (): Promise<unknown> => asynchronous.fstat(this.fd);
  sync = (): Promise<unknown> => asynchronous.fsync(this.fd);
  datasync = this.sync;
  close = (): Promise<unknown> => asynchronous.release(this.fd);
  [Symbol.asyncDispose] = this.close;
  createReadStream = (options?: object): unknown =>
    streams.createReadStream("", this.with(options));
  createWriteStream = (options?: object): unknown =>
    streams.createWriteStream("", this.with(options));

  async read(buffer: unknown = Buffer.alloc(16_384), ...rest: unknown[]): Promise<object> {
    return { bytesRead: await asynchronous.read(this.fd, buffer, ...rest), buffer };
  }

  async write(buffer: unknown, ...rest: unknown[]): Promise<object> {
    return { bytesWritten: await asynchronous.write(this.fd, buffer, ...rest), buffer };
  }

  async writev(buffers: Uint8Array[], position?: number): Promise<object> {
    return { bytesWritten: await asynchronous.writev(this.fd, buffers, position), buffers };
  }

  private with(options?: object): object {
    return { ...options, fd: this.fd };
  }
}

const withCallbacks = Object.fromEntries(
  Object.entries(asynchronous).map(([name, call]) => [name, withCallback(call)]),
);

const streams = {
  createReadStream: (path: real.PathLike, options?: string | object): real.ReadStream =>
    real.createReadStream(path, onSimulatedDisk(options)),
  createWriteStream: (path: real.PathLike, options?: string | object): real.WriteStream =>
    real.createWriteStream(path, onSimulatedDisk(options)),
};

export function promiseFiles(): object {
  const open = async (...args: unknown[]): Promise<FileHandle> =>
    new FileHandle((await asynchronous.open(...args)) as number);
  return { ...asynchronous, open };
}

export function callbackFiles(): object {
  const blocking = Object.fromEntries(
    described.map(([name, describe]) => [`${name}Sync`, synchronous(describe)]),
  );
  const existsSync = (path: unknown): boolean => {
    try {
      return blocking.statSync?.(path) !== undefined;
    } catch {
      return false;
    }
  };
  return { ...withCallbacks, ...blocking, ...streams, existsSync };
}

function requestOf(call: Call): unknown[] {
  return [call.name, call.args, life.run.explains ? life.stackHere() : ""];
}

function withPromise(describe: Describe): AsyncFunction {
  return async (...args) => {
    const signal = args.map((each) => (each as FileOptions | null)?.signal).find(Boolean);
    if (signal?.aborted) throw abortError(signal);
    const call = describe(...args);
    const result = await life.ask("file", requestOf(call), errorsOf(call));
    return call.convert?.(result as never);
  };
}

function withCallback(call: AsyncFunction): AnyFunction {
  const withIt = (...args: unknown[]): void => {
    const callback = typeof args.at(-1) === "function" ? (args.pop() as AnyFunction) : undefined;
    // In a tick, so that an error in the callback is not taken for a rejection.
    const answer = (...outcome: unknown[]): void =>
      callback && process.nextTick(callback, ...outcome);
    call(...args).then((result) => answer(null, result, args[1]), answer);
  };
  return Object.assign(withIt, { [promisify.custom]: call });
}

function synchronous(describe: Describe): AnyFunction {
  return (...args) => {
    const call = describe(...args);
    try {
      const result = life.askBlocking("file", requestOf(call), errorsOf(call));
      return call.convert?.(result as never);
    } catch (error) {
      const mayBeMissing = (args[1] as FileOptions | undefined)?.throwIfNoEntry === false;
      if (mayBeMissing && (error as life.Failure).code === "ENOENT") return undefined;
      throw error;
    }
  };
}

function errorsOf({ syscall, path }: Call): (failure: life.Failure) => Error {
  return ({ code, errno, message }) => {
    const where = path === undefined ? "" : ` '${path}'`;
    const error = new Error(`${code}: ${message}, ${syscall}${where}`);
    return Object.assign(error, { code, errno, syscall, path });
  };
}

function onSimulatedDisk(options: string | object | undefined): object {
  return { ...(typeof options === "string" ? { encoding: options } : options), fs: withCallbacks };
}
