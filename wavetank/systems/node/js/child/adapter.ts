// The commands that drive a TypeScript stream client under test.
//
// The user exports an *adapter*, whose functions make readers and writers. Those stay here, and the
// simulator refers to each by an id. See protocols/streams/typescript.py.

import { exported } from "./exports.ts";
import * as life from "./life.ts";
import { fromBase64, toBase64 } from "./pipe.ts";

type Method = (...args: unknown[]) => unknown;

interface Opened {
  members: Record<string, unknown>;
  ending: AbortController;
  items?: AsyncIterator<unknown>;
}

const opened = new Map<number, Opened>();

life.cleanUps.push(() => opened.clear());

life.commands.adapterParts = (name: string, parts: string[]): string[] =>
  parts.filter((part) => typeof exported(name)?.[part] === "function");

/** Returns the id of the new reader or writer, or nothing if the adapter declines. */
life.commands.open = (name: string, part: string, target: object, args: unknown[]): unknown => {
  const ending = new AbortController();
  const made = (exported(name)[part] as Method)({ ...target, signal: ending.signal }, ...args);
  if (made === undefined || made === null) return null;
  if (made instanceof Promise) {
    life.refuse(`has an async \`${part}\`; write a plain function, or an \`async function*\``, "");
  }
  const id = life.newId();
  opened.set(id, { members: made as Opened["members"], ending });
  return id;
};

life.commands.has = (id: number, name: string): boolean => name in find(id).members;

life.commands.offsetOf = (id: number): unknown => find(id).members.offset;

life.commands.nextItem = async (id: number): Promise<object> => {
  const reader = find(id);
  reader.items ??= (reader.members as unknown as AsyncIterable<unknown>)[Symbol.asyncIterator]();
  const { done, value } = await reader.items.next();
  if (done) return {};
  return value instanceof Uint8Array ? { bytes: toBase64(value) } : { value: value ?? null };
};

/** Ends a reader without waiting, since an iterator that awaits an item would not end before it. */
life.commands.closeReader = (id: number): void => {
  const { items, ending } = find(id);
  items?.return?.().catch(() => {});
  ending.abort();
};

/** The only string among the arguments of a writer's or a handle's methods is bytes, in base64. */
life.commands.invoke = async (
  id: number,
  method: string,
  ...given: unknown[]
): Promise<unknown> => {
  const args = given.map((each) =>
    typeof each === "string" ? new Uint8Array(fromBase64(each)) : each,
  );
  const result = await (find(id).members[method] as Method)(...args);
  return method === "head" ? (result ?? null) : null;
};

function find(id: number): Opened {
  return opened.get(id) as Opened;
}
