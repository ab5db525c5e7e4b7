// `fetch`, on the simulated network.

import { STATUS_CODES } from "node:http";
import * as life from "./life.ts";
import { fromBase64, toBase64 } from "./pipe.ts";
import { noteRequest } from "./restate.ts";

export interface Outgoing {
  method: string;
  url: string;
  headers: Record<string, string>;
  body: Uint8Array;
  stack: string; // of the call, to name its line
}

export interface Receiver {
  head(status: number, headers: Record<string, string>): void;
  piece(chunk: Buffer): void;
  end(error: Error | undefined): void;
}

const MOST_REDIRECTS = 20;
const REDIRECTS = new Set([301, 302, 303, 307, 308]);
const WITH_NO_BODY = new Set([204, 205, 304]);

/** Sends a request on the simulated network, and returns a function that hangs up. */
export function send(outgoing: Outgoing, receiver: Receiver): () => void {
  const { method, url, headers, body, stack } = outgoing;
  return life.request("fetch", [method, url, headers, toBase64(body), stack], {
    progress(part: string | [number, Record<string, string>]): void {
      if (typeof part === "string") receiver.piece(fromBase64(part));
      else receiver.head(...part);
    },
    settle(failure): void {
      receiver.end(failure ? Object.assign(new Error(failure.message), failure) : undefined);
    },
  });
}

export function installFetch(): void {
  globalThis.fetch = fetch;
}

async function fetch(input: string | URL | Request, init: RequestInit = {}): Promise<Response> {
  const stack = life.stackHere();
  // A `Request` holds on to its signal only weakly.
  const signal = init.signal ?? (input instanceof Request ? input.signal : undefined);
  const request = new Request(input, { ...init, signal: null });
  const headers = Object.fromEntries(request.headers);
  noteRequest(request.method, request.url, stack);
  const body = new Uint8Array(await request.arrayBuffer());
  let outgoing: Outgoing = { method: request.method, url: request.url, headers, body, stack };
  for (let redirects = 0; redirects <= MOST_REDIRECTS; redirects++) {
    const response = await exchange(outgoing, signal);
    const location = REDIRECTS.has(response.status) && response.headers.get("location");
    if (!location || request.redirect === "manual") {
      return Object.defineProperties(response, {
        url: { value: outgoing.url },
        redirected: { value: redirects > 0 },
      });
    }
    if (request.redirect === "error") break;
    outgoing = redirected(outgoing, response.status, location);
  }
  throw new TypeError("fetch failed", { cause: new Error("unexpected redirect") });
}

function redirected(before: Outgoing, status: number, location: string): Outgoing {
  const url = new URL(location, before.url).href;
  const becomesGet = status === 303 || (status < 303 && before.method === "POST");
  if (!becomesGet) return { ...before, url };
  return { ...before, url, method: "GET", body: new Uint8Array() };
}

function exchange(outgoing: Outgoing, signal: AbortSignal | undefined): Promise<Response> {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    if (!/^https?:/.test(outgoing.url)) {
      throw new TypeError("fetch failed", { cause: new Error("unknown scheme") });
    }
    let body: ReadableStreamDefaultController<Uint8Array> | undefined;
    const fail = (error: unknown): void => {
      reject(error);
      body?.error(error);
    };
    const abort = (): void => {
      hangUp();
      fail(signal?.reason);
    };
    const hangUp = send(outgoing, {
      head(status, headers): void {
        const hasBody = outgoing.method !== "HEAD" && !WITH_NO_BODY.has(status);
        const stream = hasBody
          ? new ReadableStream<Uint8Array>({
              start(controller): void {
                body = controller;
              },
              cancel: () => hangUp(),
            })
          : null;
        resolve(new Response(stream, { status, statusText: STATUS_CODES[status] ?? "", headers }));
      },
      piece: (chunk) => body?.enqueue(new Uint8Array(chunk)),
      end(cause): void {
        signal?.removeEventListener("abort", abort);
        if (cause) fail(failureOf(outgoing, body ? "terminated" : "fetch failed", cause));
        else body?.close();
      },
    });
    signal?.addEventListener("abort", abort, { once: true });
  });
}

/** The error of a failed `fetch`, with the stack of the call, which names the program's line. */
function failureOf({ stack }: Outgoing, message: string, cause: Error): TypeError {
  const error = new TypeError(message, { cause });
  error.stack = stack.replace("Error", `TypeError: ${message}`);
  return error;
}
