// One life of the program, from its start to its crash, and its dealings with the simulator.
//
// The child runs in lock-step. It takes one command, runs the program until nothing is left but
// waiting, and answers with all that the program has asked for meanwhile. That is a *step*. No
// time passes during a step.

import * as pipe from "./pipe.ts";

export type Failure = { message: string; code?: string; errno?: number };

export interface Listener {
  settle(failure: Failure | null, value: unknown): void;
  progress?(value: unknown): void;
}

// A loop that catches every error would keep a dead life running for ever.
const MOST_CALLS_WHEN_DEAD = 100;

const [INPUT, OUTPUT] = process.argv.slice(2).map(Number) as [number, number];
const kill = process.kill.bind(process, process.pid, "SIGKILL");

export const clock = { wallMs: 0, elapsedMs: 0 };

/** A run whose story will be told wants the line behind each effect, which is slow to find. */
export const run = { explains: false };

/** What the simulator can ask, by name. Each module adds its own. */
export const commands: Record<string, (...args: never[]) => unknown> = {};

/** Each forgets what one module has kept for the life that has ended. */
export const cleanUps: (() => void)[] = [];

/** Counts the steps, for the watchdog. It is odd while one is under way. */
export const steps = new Int32Array(new SharedArrayBuffer(4));

export let isAlive = false;

const listeners = new Map<number, Listener>();
let actions: pipe.Action[] = [];
let lastId = 0;
let callsWhenDead = 0;

export function begin(): void {
  isAlive = true;
  callsWhenDead = 0;
}

/** From here on, nothing that the program does reaches the simulator. */
export function die(): void {
  isAlive = false;
  listeners.clear();
}

export function newId(): number {
  return ++lastId;
}

export function tell(name: string, ...args: unknown[]): void {
  if (isAlive) actions.push([name, 0, args]);
}

/** Asks for something that takes simulated time. Returns a function that withdraws the request. */
export function request(name: string, args: unknown[], listener: Listener): () => void {
  const id = newId();
  if (isAlive) {
    listeners.set(id, listener);
    actions.push([name, id, args]);
  }
  return () => {
    if (listeners.delete(id)) tell("cancel", id);
  };
}

export function ask<T>(name: string, args: unknown[], toError = plainError): Promise<T> {
  return new Promise((resolve, reject) => {
    request(name, args, {
      settle: (failure, value) => (failure ? reject(toError(failure)) : resolve(value as T)),
    });
  });
}

/** As `ask`, but the whole program waits, while the rest of the simulation goes on. */
export function askBlocking<T>(name: string, args: unknown[], toError = plainError): T {
  if (isAlive) {
    actions.push([name, newId(), args]);
    const [command, , , , reply] = exchange(true);
    if (command === "settle") {
      const [, failure, value] = reply as [number, Failure | null, T];
      if (failure) throw toError(failure);
      return value;
    }
    die();
  }
  callsWhenDead += 1;
  if (callsWhenDead > MOST_CALLS_WHEN_DEAD) kill();
  throw new Error("the process has ended");
}

/** Ends the step, waits for the next command, and begins to carry it out. */
export function takeStep(): void {
  const [name, id, , , args] = exchange(false);
  const command = commands[name] as (...args: unknown[]) => unknown;
  if (id === 0) {
    command(...args);
  } else {
    void answer(id, () => command(...args));
  }
}

/** Ends the run, and the child with it, since the program does what cannot be simulated. */
export function refuse(what: string, stack: string = stackHere()): never {
  pipe.write(OUTPUT, isAlive ? [...actions, ["refuse", 0, [what, stack]]] : []);
  kill();
  throw new Error(what);
}

export function refusing(what: string): () => never {
  // Not an arrow function, since a class may extend it.
  return function refused(): never {
    return refuse(what);
  };
}

export function stackHere(): string {
  return new Error().stack ?? "";
}

/** Any thrown value, as its first line and its stack. */
export function described(thrown: unknown): [text: string, stack: string] {
  if (thrown instanceof Error) return [`${thrown.name}: ${thrown.message}`, thrown.stack ?? ""];
  return [String(thrown), ""];
}

commands.settle = (id: number, failure: Failure | null, value: unknown): void => {
  const listener = listeners.get(id);
  listeners.delete(id);
  listener?.settle(failure, value);
};

commands.progress = (id: number, value: unknown): void => {
  listeners.get(id)?.progress?.(value);
};

/** Sends the actions so far, and waits for the next command, which also sets the clocks. */
function exchange(isBlocked: boolean): pipe.Command {
  pipe.write(OUTPUT, actions, isBlocked);
  actions = [];
  const count = Atomics.load(steps, 0);
  Atomics.store(steps, 0, count % 2 === 0 ? count + 2 : count + 1); // even: no step is under way
  const command = pipe.read(INPUT);
  if (!command) return kill() as never; // the simulator has gone
  Atomics.add(steps, 0, 1);
  const [, , wallMs, elapsedMs] = command;
  clock.wallMs = wallMs;
  clock.elapsedMs = elapsedMs;
  return command;
}

async function answer(id: number, command: () => unknown): Promise<void> {
  try {
    tell("returned", id, (await command()) ?? null);
  } catch (thrown) {
    tell("threw", id, ...described(thrown));
  }
}

function plainError(failure: Failure): Error {
  return new Error(failure.message);
}
