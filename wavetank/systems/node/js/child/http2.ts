// A request and a response as `node:http2` gives them to a request handler.

import { EventEmitter } from "node:events";
import type { OutgoingHttpHeader, OutgoingHttpHeaders } from "node:http";
import { Readable } from "node:stream";
import type { Answer, Exchange, Incoming } from "./answers.ts";
import { soon } from "./timers.ts";

type Done = (error?: Error) => void;

class Request extends Readable {
  readonly httpVersion = "2.0";
  readonly httpVersionMajor = 2;
  readonly httpVersionMinor = 0;
  readonly method: string;
  readonly url: string;
  readonly headers: Record<string, string>;

  constructor({ method, target, headers }: Incoming) {
    super({ autoDestroy: false }); // it closes with its stream, and not when its body ends
    this.method = method;
    this.url = target;
    this.headers = { ...headers, ":method": method, ":path": target, ":scheme": "http" };
  }

  override _read(): void {}
}

class Response extends EventEmitter {
  statusCode = 200;
  headersSent = false;
  writableEnded = false;
  private isClosed = false;
  private readonly fields: OutgoingHttpHeaders = {};
  private readonly request: Request;
  private readonly answer: Answer;

  constructor(request: Request, answer: Answer) {
    super();
    this.request = request;
    this.answer = answer;
  }

  setHeader(name: string, value: OutgoingHttpHeader): this {
    this.fields[name.toLowerCase()] = value;
    return this;
  }

  getHeader(name: string): OutgoingHttpHeader | undefined {
    return this.fields[name.toLowerCase()];
  }

  writeHead(status: number, ...rest: (string | OutgoingHttpHeaders | undefined)[]): this {
    this.statusCode = status;
    const given = rest.find((each) => typeof each === "object");
    Object.assign(this.fields, given);
    this.flushHeaders();
    return this;
  }

  flushHeaders(): void {
    if (!this.headersSent) this.answer.head(this.statusCode, this.fields);
    this.headersSent = true;
  }

  write(chunk: string | Uint8Array, ...rest: (BufferEncoding | Done | undefined)[]): boolean {
    const done = rest.find((each) => typeof each === "function");
    if (this.isClosed || this.writableEnded) {
      const error = new Error("The stream has been destroyed");
      if (done) process.nextTick(done, Object.assign(error, { code: "ERR_HTTP2_INVALID_STREAM" }));
      return false;
    }
    const encoding = rest.find((each) => typeof each === "string");
    this.flushHeaders();
    this.answer.write(typeof chunk === "string" ? Buffer.from(chunk, encoding) : chunk);
    if (done) soon(done);
    return true;
  }

  end(...args: (string | Uint8Array | Done | undefined)[]): this {
    const [chunk, encoding] = args.filter((each) => typeof each !== "function");
    const done = args.find((each) => typeof each === "function");
    if (!this.isClosed && !this.writableEnded) {
      this.write(chunk ?? "", encoding as BufferEncoding | undefined);
      this.writableEnded = true;
      this.answer.end(true);
    }
    soon(() => {
      done?.();
      this.close();
    });
    return this;
  }

  destroy(): void {
    this.answer.end(false);
    this.close();
  }

  close(): void {
    if (this.isClosed) return;
    this.isClosed = true;
    this.request.push(null);
    this.request.emit("close");
    this.emit("finish");
    this.emit("close");
  }
}

export function respondOverHttp2(
  server: EventEmitter,
  incoming: Incoming,
  answer: Answer,
): Exchange {
  const request = new Request(incoming);
  const response = new Response(request, answer);
  server.emit("request", request, response);
  return {
    write: (chunk) => request.push(chunk),
    end: () => request.push(null),
    disconnect: () => response.close(),
  };
}
