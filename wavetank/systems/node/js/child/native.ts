// Work that Node would hand to its own threads, where it would end at no reproducible moment.
//
// Hashing and compressing are done at once, and their results arrive within the step. A hook stops
// the run at any other such work.

import { AsyncResource, createHook } from "node:async_hooks";
import * as life from "./life.ts";
import { soon } from "./timers.ts";

type AnyFunction = (...args: unknown[]) => unknown;

const WITHIN_THE_STEP = new Set([
  ...["PROMISE", "TickObject", "Microtask", "BLOBREADER"],
  ...["HTTPINCOMINGMESSAGE", "HTTPCLIENTREQUEST"], // parsers, which are fed by hand
]);
const TURNS_FOR_AN_IMMEDIATE = 2; // it is queued behind our own

const realSetImmediate = setImmediate;
let isExpected = false;
let unfinished = 0; // calls of `crypto.subtle`
let turnsOwed = 0;

/** Calls back on the next turn of Node's own event loop, when promises and ticks have run. */
export function onNextTurn(callback: () => void): void {
  expecting(() => realSetImmediate(callback));
}

/** Whether the step must go on for one more turn, although the program has nothing to run. */
export function needsATurn(): boolean {
  if (turnsOwed === 0) return unfinished > 0;
  turnsOwed -= 1;
  return true;
}

/** A copy of `node:crypto` or `node:zlib` in which no function uses a thread. */
export function withoutThreads(real: object, replaced: object = {}): object {
  const copy: Record<string, unknown> = { ...real, ...replaced };
  const functions = Object.entries(copy).filter(([name, value]) => isPlain(name, value));
  const original = Object.fromEntries(functions) as Record<string, AnyFunction>;
  for (const [name, plain] of Object.entries(original)) {
    const synchronous = original[`${name}Sync`] ?? plain;
    copy[name] = (...args: unknown[]): unknown => {
      const callback = args.at(-1);
      if (typeof callback !== "function") return expecting(() => plain(...args));
      return callBack(() => synchronous(...args.slice(0, -1)), callback as AnyFunction);
    };
  }
  return copy;
}

export function installNativeGuard(): void {
  settleInOrder(crypto.subtle);
  const compiled = new Map<number, [Buffer, WebAssembly.Module]>();
  WebAssembly.Module = new Proxy(WebAssembly.Module, {
    // Restate's SDK compiles its core at each start, which would cost more than many a run.
    construct(real, [source]: [ArrayBuffer]): WebAssembly.Module {
      const bytes = bytesOf(source);
      const [known, module] = compiled.get(bytes.length) ?? [];
      if (module && known?.equals(bytes)) return module;
      const made = new real(source);
      compiled.set(bytes.length, [Buffer.from(bytes), made]);
      return made;
    },
  });
  Object.assign(WebAssembly, { compile, instantiate });
  // The hook does not see these.
  for (const name of ["compileStreaming", "instantiateStreaming"]) {
    Object.assign(WebAssembly, { [name]: life.refusing(`calls WebAssembly.${name}`) });
  }
  for (const name of ["wait", "waitAsync"]) {
    Object.assign(Atomics, { [name]: life.refusing(`waits in real time through Atomics.${name}`) });
  }
  const hook = createHook({ init: noteResource });
  // Node's own switch for a hook that need not hear of promises, of which a run has millions.
  for (const key of Object.getOwnPropertySymbols(hook)) {
    if (key.description === "kNoPromiseHook") Object.assign(hook, { [key]: true });
  }
  hook.enable();
}

function noteResource(_: number, type: string, __: number, resource: object): void {
  if (WITHIN_THE_STEP.has(type) || isExpected || resource instanceof AsyncResource) return;
  if (type === "Immediate") {
    turnsOwed = TURNS_FOR_AN_IMMEDIATE;
  } else if (unfinished === 0 || !type.endsWith("REQUEST")) {
    life.refuse(`starts work outside the simulation (Node calls it ${type})`);
  }
}

/** Runs work of our own. The hook does not refuse what that starts. */
export function expecting<T>(work: () => T): T {
  const before = isExpected;
  isExpected = true;
  try {
    return work();
  } finally {
    isExpected = before;
  }
}

/** Whether it is a function, and neither a class nor a maker of zlib streams, which use threads. */
function isPlain(name: string, value: unknown): boolean {
  const makesAStream = /^create(Gzip|Gunzip|Unzip|Deflate|Inflate|Brotli|Zstd)/.test(name);
  return typeof value === "function" && /^[a-z]/.test(name) && !makesAStream;
}

function callBack(work: () => unknown, callback: AnyFunction): void {
  const bound = AsyncResource.bind(callback);
  try {
    const result = expecting(work);
    soon(() => bound(null, result));
  } catch (error) {
    soon(() => bound(error));
  }
}

/** `crypto.subtle` has no synchronous form. So the step waits for it, and answers in order. */
function settleInOrder(subtle: object): void {
  const methods = Object.getPrototypeOf(subtle) as Record<string, AnyFunction>;
  for (const name of Object.keys(methods)) {
    const real = methods[name] as AnyFunction;
    methods[name] = (...args: unknown[]): Promise<unknown> => {
      unfinished += 1;
      const result = real.apply(subtle, args) as Promise<unknown>;
      void Promise.allSettled([result]).then(() => (unfinished -= 1));
      return new Promise((resolve) => soon(() => resolve(result)));
    };
  }
}

function bytesOf(source: ArrayBuffer | ArrayBufferView): Buffer {
  if (!ArrayBuffer.isView(source)) return Buffer.from(source);
  return Buffer.from(source.buffer, source.byteOffset, source.byteLength);
}

async function compile(source: ArrayBuffer): Promise<WebAssembly.Module> {
  return new WebAssembly.Module(source);
}

async function instantiate(
  source: ArrayBuffer | WebAssembly.Module,
  imports?: WebAssembly.Imports,
): Promise<unknown> {
  if (source instanceof WebAssembly.Module) return new WebAssembly.Instance(source, imports);
  const module = new WebAssembly.Module(source);
  return { module, instance: new WebAssembly.Instance(module, imports) };
}
