// Timers, which wait in the simulator, and immediates, which run before the step ends.

import { AsyncResource } from "node:async_hooks";
import { promisify } from "node:util";
import * as life from "./life.ts";

type Callback = (...args: never[]) => unknown;
type Options = { signal?: AbortSignal };

const LONGEST_MS = 2 ** 31 - 1;
// Code that polls with `setImmediate` would never let the clock move. So a long row of immediates
// takes a millisecond.
const IMMEDIATES_PER_MS = 1_000;
const MOST_IMMEDIATES_IN_A_ROW = 200_000;
const MOST_TIMERS = 120_000; // in one life, which is fewer than a run has steps for

let immediates: (() => void)[] = [];
let inARow = 0;
let isResting = false;
let timersSet = 0;
const timeouts = new Map<number, Timeout>();

life.cleanUps.push(() => {
  immediates = [];
  inARow = 0;
  timersSet = 0;
  isResting = false;
  timeouts.clear();
});

/** The next immediate of this step, if there is one. */
export function takeImmediate(): (() => void) | undefined {
  if (immediates.length === 0) inARow = 0;
  if (immediates.length === 0 || isResting || !life.isAlive) return undefined;
  inARow += 1;
  if (inARow % IMMEDIATES_PER_MS === 0) {
    isResting = true;
    new Timeout(() => (isResting = false), 1, [], false);
  }
  return immediates.shift();
}

export function soon(callback: () => void): void {
  if (inARow > MOST_IMMEDIATES_IN_A_ROW) life.refuse("yields in a loop that does not end");
  immediates.push(callback);
}

abstract class Scheduled {
  protected readonly call: () => void;
  private isReferenced = true;

  constructor(callback: Callback, args: unknown[]) {
    if (typeof callback !== "function") throw new TypeError("the callback is not a function");
    const scope = new AsyncResource("Scheduled"); // which carries any AsyncLocalStorage along
    this.call = () => scope.runInAsyncScope(callback as () => void, this, ...(args as []));
  }

  abstract close(): void;

  ref(): this {
    this.isReferenced = true;
    return this;
  }

  unref(): this {
    this.isReferenced = false;
    return this;
  }

  hasRef(): boolean {
    return this.isReferenced;
  }

  [Symbol.dispose](): void {
    this.close();
  }
}

class Immediate extends Scheduled {
  private isClosed = false;

  constructor(callback: Callback, args: unknown[]) {
    super(callback, args);
    soon(() => {
      if (!this.isClosed) this.call();
    });
  }

  close(): void {
    this.isClosed = true;
  }
}

export class Timeout extends Scheduled {
  private readonly id = timersSet + 1;
  private readonly delayMs: number;
  private readonly repeatsFrom: string | undefined; // the stack of `setInterval`
  private cancel: (() => void) | undefined;
  private isClosed = false;

  constructor(callback: Callback, delay: unknown, args: unknown[], repeats: boolean) {
    super(callback, args);
    const ms = Number(delay);
    this.delayMs = ms >= 1 && ms <= LONGEST_MS ? Math.trunc(ms) : 1;
    this.repeatsFrom = repeats ? life.stackHere() : undefined;
    this.refresh();
  }

  refresh(): this {
    if (this.isClosed) return this;
    timersSet += 1;
    if (timersSet > MOST_TIMERS) {
      life.refuse("sets timers in a loop that does not end", this.repeatsFrom);
    }
    this.cancel?.();
    this.cancel = life.request("sleep", [this.delayMs], { settle: () => this.fire() });
    timeouts.set(this.id, this);
    return this;
  }

  close(): this {
    this.isClosed = true;
    this.cancel?.();
    timeouts.delete(this.id);
    return this;
  }

  [Symbol.toPrimitive](): number {
    return this.id;
  }

  private fire(): void {
    timeouts.delete(this.id);
    if (this.repeatsFrom !== undefined) this.refresh();
    this.call();
  }
}

function clear(timer: unknown): void {
  if (timer instanceof Scheduled) timer.close();
  else timeouts.get(Number(timer))?.close();
}

function abortable<T>(
  schedule: (done: () => void) => Scheduled,
  value: T,
  signal: AbortSignal | undefined,
): Promise<T> {
  return new Promise((resolve, reject) => {
    if (signal?.aborted) throw abortError(signal);
    const abort = (): void => {
      timer.close();
      reject(abortError(signal as AbortSignal));
    };
    const timer = schedule(() => {
      signal?.removeEventListener("abort", abort);
      resolve(value);
    });
    signal?.addEventListener("abort", abort, { once: true });
  });
}

/** The error with which Node's own functions answer an aborted signal. */
export function abortError(signal: AbortSignal): Error {
  const error = new Error("The operation was aborted", { cause: signal.reason });
  return Object.assign(error, { name: "AbortError", code: "ABORT_ERR" });
}

export const promises = {
  setTimeout<T>(delay?: number, value?: T, options?: Options): Promise<T | undefined> {
    return abortable((done) => new Timeout(done, delay, [], false), value, options?.signal);
  },
  setImmediate<T>(value?: T, options?: Options): Promise<T | undefined> {
    if (options?.signal) return abortable((done) => new Immediate(done, []), value, options.signal);
    return new Promise((resolve) => soon(() => resolve(value)));
  },
  async *setInterval<T>(
    delay?: number,
    value?: T,
    options?: Options,
  ): AsyncIterable<T | undefined> {
    for (;;) yield await promises.setTimeout(delay, value, options);
  },
  scheduler: {
    wait: (delay: number, options?: Options): Promise<void> =>
      promises.setTimeout(delay, undefined, options),
    yield: (): Promise<void> => promises.setImmediate(undefined),
  },
};

export const timers = {
  setTimeout: Object.assign(
    (callback: Callback, delay?: number, ...args: unknown[]): Timeout =>
      new Timeout(callback, delay, args, false),
    { [promisify.custom]: promises.setTimeout },
  ),
  setInterval: (callback: Callback, delay?: number, ...args: unknown[]): Timeout =>
    new Timeout(callback, delay, args, true),
  setImmediate: Object.assign(
    (callback: Callback, ...args: unknown[]): Immediate => new Immediate(callback, args),
    { [promisify.custom]: promises.setImmediate },
  ),
  clearTimeout: clear,
  clearInterval: clear,
  clearImmediate: clear,
};

export function installTimers(): void {
  Object.assign(globalThis, timers);
  AbortSignal.timeout = (delay: number): AbortSignal => {
    const controller = new AbortController();
    const reason = new DOMException("The operation was aborted due to timeout", "TimeoutError");
    timers.setTimeout(() => controller.abort(reason), delay);
    return controller.signal;
  };
}
