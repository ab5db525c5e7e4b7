// What the simulator needs from Restate's SDK, beyond the protocol.
//
// tools/bundle.ts makes three of the SDK's files pass their class to a hook here. The hooks let
// faults strike a `run`, and tell an effect inside a `run` from one outside.

import { AsyncLocalStorage } from "node:async_hooks";
import * as life from "./life.ts";

type Action = () => unknown;
type Class<T> = { new (): T; prototype: T };

const COMMANDS = ["set", "clear", "genericCall", "genericSend"] as const;

interface Context extends Record<(typeof COMMANDS)[number], (...args: unknown[]) => unknown> {
  run(...args: unknown[]): unknown;
  awakeable(...args: unknown[]): { id: string };
  setRunInterceptor(interceptor: unknown): void; // called once, as an attempt begins
  abortAttempt(error: unknown, ...rest: unknown[]): void;
  isProcessing(): boolean;
  request(): { id: string; attemptCompletedSignal: AbortSignal };
}

interface Builder {
  loggerTransport: (about: { source: string }, ...rest: unknown[]) => void;
  addIdentityKeys(): void;
  build(): unknown;
}

interface Endpoint {
  bind(service: unknown): Endpoint;
  listen(): Promise<number>;
}

const insideRun = new AsyncLocalStorage<boolean>();
const attempts = new Set<Context>();
const runsBegun = new WeakMap<Context, number>();
const closures = new Map<number, () => Promise<void>>();
let nodeEndpoint: Class<Endpoint> | undefined;

life.cleanUps.push(() => {
  insideRun.disable();
  attempts.clear();
  closures.clear();
  nodeEndpoint = undefined;
});

export const sdkHooks = {
  ContextImpl({ prototype }: Class<Context>): void {
    const { run, awakeable, abortAttempt, setRunInterceptor } = prototype;
    if (![run, setRunInterceptor, prototype.isProcessing].every(Boolean)) return;
    prototype.setRunInterceptor = function (interceptor): void {
      attempts.add(this);
      this.request().attemptCompletedSignal.addEventListener("abort", () => attempts.delete(this));
      setRunInterceptor.call(this, interceptor);
    };
    prototype.run = function (...args): unknown {
      // The count is the same in each replay, so it names the run across attempts.
      const count = (runsBegun.get(this) ?? 0) + 1;
      runsBegun.set(this, count);
      const watched = args.map((each) =>
        typeof each === "function" ? () => runWatched(count, each as Action) : each,
      );
      return run.apply(this, watched);
    };
    prototype.awakeable = function (...args): { id: string } {
      const made = awakeable.apply(this, args);
      life.tell("awakeable", made.id, life.stackHere()); // its line leads to its type
      return made;
    };
    prototype.abortAttempt = function (...args): void {
      life.tell("aborts", life.stackHere()); // inside the call that a replay does not expect
      abortAttempt.apply(this, args);
    };
    for (const name of COMMANDS) {
      const command = prototype[name];
      prototype[name] = function (...args): unknown {
        if (life.run.explains && this.isProcessing()) {
          life.tell("commands", name, this.request().id, life.stackHere());
        }
        return command.apply(this, args);
      };
    }
    life.tell("sdkIsWatched");
  },

  EndpointBuilder({ prototype }: Class<Builder>): void {
    const { build } = prototype;
    prototype.addIdentityKeys = (): void => {}; // the simulated server has no key to sign with
    prototype.build = function (): unknown {
      // The SDK's own log tells of each failed attempt, and a campaign has thousands.
      const log = this.loggerTransport;
      this.loggerTransport = (about, ...rest): void => {
        if (about.source === "USER") log(about, ...rest);
      };
      return build.call(this);
    };
  },

  NodeEndpoint(endpoint: Class<Endpoint>): void {
    nodeEndpoint = endpoint;
  },
};

/** Serves those of the values that are services, objects or workflows. False if there is none. */
export function serveServices(values: unknown[]): boolean {
  const services = new Set(values.flat().filter(isService));
  if (!nodeEndpoint || services.size === 0) return false;
  const endpoint = new nodeEndpoint();
  for (const service of services) endpoint.bind(service);
  void endpoint.listen();
  return true;
}

/** Notes a request as an effect, without its path and query, which may differ at each attempt. */
export function noteRequest(method: string, url: string, stack: string): void {
  noteEffect(`sends a ${method} to ${new URL(url).host}`, stack);
}

/** The program does something to the outside world. A replay would repeat it, unless in a `run`. */
export function noteEffect(what: string, stack?: string): void {
  if (attempts.size === 0 || insideRun.getStore()) return;
  const replaying = [...attempts].filter((each) => !each.isProcessing());
  const invocations = replaying.map((each) => each.request().id);
  life.tell("effect", what, stack ?? life.stackHere(), invocations);
}

life.commands.closure = (id: number): Promise<void> | undefined => closures.get(id)?.();

function isService(value: unknown): boolean {
  if (typeof value !== "object" || value === null || !("name" in value)) return false;
  return "service" in value || "object" in value || "workflow" in value;
}

/** The simulator says when the closure starts, and may fail the run before or after it. */
async function runWatched(count: number, action: Action): Promise<unknown> {
  const id = life.newId();
  const inItsOwnScope = AsyncLocalStorage.snapshot();
  let outcome: Promise<unknown> | undefined;
  closures.set(id, async () => {
    outcome = inItsOwnScope(() => insideRun.run(true, async () => action()));
    await outcome;
  });
  try {
    await life.ask("run", [count, id]);
  } catch (fault) {
    await outcome; // the closure's own error comes first
    throw fault;
  } finally {
    closures.delete(id);
    if (closures.size === 0) insideRun.disable(); // it slows every promise down
  }
  return outcome;
}
