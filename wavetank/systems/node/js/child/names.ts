// The one lookup that needs no network. A server such as Fastify makes it before it listens.

import { refuse } from "./life.ts";
import { soon } from "./timers.ts";

type Callback = (error: null, ...found: unknown[]) => void;

const LOOPBACK = { address: "127.0.0.1", family: 4 };

export function lookup(name: string, ...rest: [Callback] | [{ all?: boolean }, Callback]): void {
  if (name !== "localhost") refuse(`asks the real network for the address of ${name}`);
  const [options, callback] = rest.length === 1 ? [{ all: false }, rest[0]] : rest;
  const found = options?.all ? [[{ ...LOOPBACK }]] : [LOOPBACK.address, LOOPBACK.family];
  soon(() => callback(null, ...found));
}
