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

type Items = unknown[] | Uint8Array;
type Target = {
  url: string;
  contentType: string;
  isJson: boolean;
  signal: AbortSignal;
  variant: number;
};
type Writer = {
  append(items: Items, close: boolean): Promise<void>;
  closeStream(): Promise<void>;
  dispose(): Promise<void>;
  restart(): Promise<void>;
};
type Handle = {
  create(items: Items, ttlSeconds: number | null): Promise<unknown>;
  head(): Promise<object | null>;
  delete(): Promise<void>;
};

export async function* reader(
  { url, contentType, isJson, signal, variant }: Target,
  offset: string,
  live: "sse" | "long-poll",
): AsyncIterable<unknown> {
  const response = await open({ url, offset, live, signal });
  if (variant % 3 === 1) yield* subscribed(response, isJson);
  else if (variant % 3 === 2 && contentType === "text/plain") yield* encoded(response.textStream());
  else yield* isJson ? response.jsonStream() : response.bodyStream();
}

export async function* catchUp(target: Target, offset: string): AsyncIterable<unknown> {
  const response = await open({ url: target.url, offset, live: false, signal: target.signal });
  if (target.variant % 2) yield* target.isJson ? response.jsonStream() : response.bodyStream();
  else if (target.isJson) yield* await response.json();
  else yield await response.body();
}

export function writer(target: Target, producerId: string, epoch: number): Writer {
  const { url, contentType, variant } = target;
  // `flush` does not throw. The producer reports a failed append only to `onError`.
  let failure: Error | undefined;
  const producer = new IdempotentProducer(new DurableStream({ url, contentType }), producerId, {
    epoch,
    onError(error): void {
      failure = error;
    },
  });
  async function settled(work: Promise<unknown>): Promise<void> {
    await work;
    if (failure) throw failure;
  }
  return {
    async append(items, close): Promise<void> {
      const data = Array.isArray(items) ? items.map((item) => JSON.stringify(item)).join() : items;
      if (close && variant % 2 === 0) return settled(producer.close(data));
      producer.append(data);
      return settled(close ? producer.close() : producer.flush());
    },
    closeStream: () => settled(producer.close()),
    dispose: () => settled(producer.detach()),
    restart: () => settled(producer.restart()),
  };
}

export function handle({ url, contentType }: Target): Handle {
  const target = new DurableStream({ url, contentType });
  return {
    create: (items, ttlSeconds) =>
      target.create({
        body: Array.isArray(items) ? JSON.stringify(items) : items,
        ttlSeconds: ttlSeconds ?? undefined,
      }),
    async head(): Promise<object | null> {
      const found = await target.head();
      return found.exists ? { offset: found.offset, closed: found.streamClosed } : null;
    },
    delete: () => target.delete(),
  };
}

async function* subscribed(response: StreamResponse, isJson: boolean): AsyncIterable<unknown> {
  yield* new ReadableStream({
    start(items): void {
      const take = (batch: readonly unknown[]): void => {
        for (const item of batch) items.enqueue(item);
      };
      if (isJson) response.subscribeJson((batch) => take(batch.items));
      else response.subscribeBytes((chunk) => take([chunk.data]));
      // `closed` may settle before the last batch has reached its subscriber.
      response.closed
        .then(() => new Promise((resolve) => setTimeout(resolve, 10_000)))
        .then(() => items.close())
        .catch((error) => items.error(error));
    },
  });
}

async function* encoded(texts: AsyncIterable<string>): AsyncIterable<Uint8Array> {
  for await (const text of texts) yield new TextEncoder().encode(text);
}

async function open(options: StreamOptions): Promise<StreamResponse> {
  const response = await stream(options);
  // A failed read also rejects this promise, and Node exits if nothing listens to it.
  response.closed.catch(() => {});
  return response;
}
