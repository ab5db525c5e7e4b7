// The two directions of one request that the program serves.

import type { OutgoingHttpHeaders } from "node:http";
import * as life from "./life.ts";
import { toBase64 } from "./pipe.ts";

export interface Incoming {
  method: string;
  target: string;
  headers: Record<string, string>;
  port: number;
  wantsHttp2: boolean;
}

/** Takes the rest of the request. */
export interface Exchange {
  write(chunk: Buffer): void;
  end(): void;
  disconnect(): void;
}

export type Responder = (incoming: Incoming, answer: Answer) => Exchange;

// They are about one connection, and the simulator has its own.
const HOP_BY_HOP = new Set(["connection", "keep-alive", "transfer-encoding"]);

export class Answer {
  private readonly id: number;
  private readonly onEnd: () => void;

  constructor(id: number, onEnd: () => void) {
    this.id = id;
    this.onEnd = onEnd;
  }

  head(status: number, headers: OutgoingHttpHeaders): void {
    life.tell("head", this.id, status, endToEnd(headers));
  }

  write(chunk: Uint8Array): void {
    if (chunk.length > 0) life.tell("output", this.id, toBase64(chunk));
  }

  end(isWhole: boolean): void {
    this.onEnd();
    life.tell("end", this.id, isWhole);
  }
}

/** The headers that go on to the other end: one text for each name, which is in lower case. */
export function endToEnd(headers: OutgoingHttpHeaders): Record<string, string> {
  const fields: Record<string, string> = {};
  for (const [name, value] of Object.entries(headers)) {
    if (value !== undefined && !HOP_BY_HOP.has(name.toLowerCase())) {
      fields[name.toLowerCase()] = Array.isArray(value) ? value.join(", ") : String(value);
    }
  }
  return fields;
}

/** Serves with a function from a `Request` to a `Response`, as Bun, Deno and Cloudflare do. */
export function responderOf(handler: (request: Request) => Promise<Response>): Responder {
  return ({ method, target, headers }, answer) => {
    const gone = new AbortController();
    const input = new TransformStream<Uint8Array, Uint8Array>();
    const writer = input.writable.getWriter();
    const body = method === "GET" || method === "HEAD" ? null : input.readable;
    const url = `http://${headers.host ?? "localhost"}${target}`;
    const options = { method, headers, body, duplex: "half", signal: gone.signal };
    const request = new Request(url, options);

    async function answerOrError(): Promise<Response> {
      try {
        return await handler(request);
      } catch (thrown) {
        console.error(thrown);
        return new Response(null, { status: 500 });
      }
    }

    async function respond(): Promise<void> {
      const response = await answerOrError();
      answer.head(response.status, Object.fromEntries(response.headers));
      const output = new WritableStream<Uint8Array>({ write: (chunk) => answer.write(chunk) });
      await response.body?.pipeTo(output, { signal: gone.signal });
    }

    respond().then(
      () => answer.end(true),
      (thrown: unknown) => {
        if (!gone.signal.aborted) console.error(thrown);
        answer.end(false);
      },
    );
    return {
      write: (chunk) => void writer.write(chunk).catch(ignore),
      end: () => void writer.close().catch(ignore),
      disconnect(): void {
        gone.abort(request); // naming the request keeps its signal from the garbage collector
        writer.abort().catch(ignore);
      },
    };
  };
}

/** The handler need not read its request. */
function ignore(): void {}
