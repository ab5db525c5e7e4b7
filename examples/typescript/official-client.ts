// The official client (npm: @durable-streams/client), unmodified.
//
// wavetank run streams --client official-client.ts

import {
  DurableStream,
  IdempotentProducer,
  type StreamOptions,
  type StreamResponse,
  stream,
} from "@durable-streams/client";

type Target = { url: string; contentType: string; isJson: boolean; signal: AbortSignal };
type Writer = { append(items: unknown[] | Uint8Array, close: boolean): Promise<void> };

export async function* reader(
  { url, isJson, signal }: Target,
  offset: string,
  live: "sse" | "long-poll",
): AsyncIterable<unknown> {
  const response = await open({ url, offset, live, signal });
  yield* isJson ? response.jsonStream() : response.bodyStream();
}

export async function* catchUp(target: Target, offset: string): AsyncIterable<unknown> {
  const response = await open({ url: target.url, offset, live: false, signal: target.signal });
  if (target.isJson) yield* await response.json();
  else yield await response.body();
}

export function writer({ url, contentType }: Target, producerId: string, epoch: number): Writer {
  // `flush` does not throw. The producer reports a failed append only to `onError`.
  let failure: Error | undefined;
  const producer = new IdempotentProducer(new DurableStream({ url, contentType }), producerId, {
    epoch,
    onError(error): void {
      failure = error;
    },
  });
  return {
    async append(items, close): Promise<void> {
      const data = Array.isArray(items) ? items.map((item) => JSON.stringify(item)).join() : items;
      if (close) {
        await producer.close(data);
      } else {
        producer.append(data);
        await producer.flush();
      }
      if (failure) throw failure;
    },
  };
}

async function open(options: StreamOptions): Promise<StreamResponse> {
  const response = await stream(options);
  // A failed read also rejects this promise, and Node exits if nothing listens to it.
  response.closed.catch(() => {});
  return response;
}
