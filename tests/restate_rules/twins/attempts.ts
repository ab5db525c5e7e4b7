// The twins of test_attempts.py.

import { setTimeout } from "node:timers/promises";
import {
  type Context,
  type ObjectContext,
  type ObjectHandlerOpts,
  RestatePromise,
  RetryableError,
  type RunOptions,
  rpc,
} from "@restatedev/restate-sdk";
import { caught, exclusive, NEVER, type Probe, retries, SOON } from "./probe.ts";

export function rule_05_key_order_and_preloading(rt: Probe): void {
  const keys = (ctx: ObjectContext) => ctx.stateKeys();
  rt.object({ eager: keys, lazy: exclusive({ enableLazyState: true }, keys) });
}

export function rule_06_what_a_replay_compares(rt: Probe): void {
  const service = rt.service({ sink: async (_ctx: Context, _number: number) => {} });
  const send = (ctx: Context) => ctx.serviceSendClient(service);
  const changes = {
    "a send's delay": (ctx, n) => send(ctx).sink(0, rpc.sendOpts({ delay: n * SOON })),
    "a sleep's length": (ctx, n) => ctx.sleep(n * NEVER),
    "a send's headers": (ctx, n) => send(ctx).sink(0, rpc.sendOpts({ headers: { n: `${n}` } })),
    "a send's entry name": (ctx, n) => send(ctx).sink(0, rpc.sendOpts({ name: `${n}` })),
    "a send's argument": (ctx, n) => send(ctx).sink(n),
    "a call's idempotency key": (ctx, n) =>
      ctx.serviceClient(service).sink(0, rpc.opts({ idempotencyKey: `${n}` })),
    "a run's name": (ctx, n) => ctx.run(`${n}`, () => {}),
    "same random numbers": (ctx) => ctx.set("id", ctx.rand.uuidv4()),
  } satisfies Record<string, (ctx: ObjectContext, n: number) => unknown>;

  rt.object({
    diverge: exclusive(retries(2, "kill"), async (ctx, change: keyof typeof changes) => {
      const attempt = await rt.note(change);
      changes[change](ctx, attempt);
      await ctx.sleep(0);
      if (attempt === 1) throw new Error("try again");
      return "replayed";
    }),
  });
}

function declareWaits(rt: Probe, options: ObjectHandlerOpts<void, unknown>): void {
  const service = rt.service({ callee: async (_: Context) => {} });
  const firstPassed: Record<string, number> = {};
  rt.object({
    waits: exclusive({ enableLazyState: true, ...options }, async (ctx) => {
      const attempt = await rt.note("attempt");
      const steps = {
        "lazy get": () => ctx.get("a"),
        run: () => ctx.run("count", () => rt.note("run")),
        sleep: () => ctx.sleep(SOON),
        call: () => ctx.serviceClient(service).callee(),
        "all of two sleeps": () => RestatePromise.all([ctx.sleep(SOON), ctx.sleep(10 * SOON)]),
      };
      for (const [name, step] of Object.entries(steps)) {
        await step();
        firstPassed[name] ??= attempt;
      }
      return { ...firstPassed, runs: await rt.count("run") };
    }),
  });
}

export function rule_10_no_inactivity_timeout(rt: Probe): void {
  declareWaits(rt, { inactivityTimeout: 0, ...retries(1) });
}

export function rule_10_request_response(rt: Probe): void {
  declareWaits(rt, retries(1));
  rt.options = { bidirectional: false };
}

export function rule_10_request_response_over_http1(rt: Probe): void {
  declareWaits(rt, retries(1));
  rt.speaksHttp1 = true;
}

export function rule_10_a_message_puts_off_the_abort(rt: Probe): void {
  const options = { inactivityTimeout: 0, abortTimeout: 1500, ...retries(1, "kill") };
  rt.object({
    busy: exclusive(options, async (ctx) => {
      await rt.note("attempt");
      const lengths = [0, 300, 600, 900, 1200, 1500, 1800];
      await RestatePromise.all(lengths.map((ms) => ctx.run("work", () => setTimeout(ms))));
      return "done";
    }),
  });
}

export function rule_09_a_suspension_resets_the_count(rt: Probe): void {
  rt.object({
    stumbling: exclusive({ inactivityTimeout: 0, ...retries(2, "kill") }, async (ctx) => {
      await rt.note("attempt");
      for (const step of [0, 1]) {
        await rt.failOnce(step);
        await ctx.sleep(0);
      }
      return "done";
    }),
  });
}

export function rule_18_run_retries(rt: Probe): void {
  const quick = { initialRetryInterval: SOON, retryIntervalFactor: 1 };
  const cases: Record<string, RunOptions<string>> = {
    "no options": {},
    "max_attempts alone": { maxRetryAttempts: 3 },
    "an interval": quick,
    "an interval and max_attempts": { maxRetryAttempts: 4, ...quick },
    "RetryableError with a delay": {},
    "RetryableError with none": {},
    "RetryableError and max_attempts": { maxRetryAttempts: 3 },
    "max_duration, passed in one attempt": { maxRetryDuration: SOON, ...quick },
  };

  async function flaky(name: string): Promise<string> {
    const execution = await rt.note(name);
    if (execution === 6) return "done";
    if (name.startsWith("RetryableError")) {
      const retryAfter = name.includes("none") ? undefined : SOON;
      throw new RetryableError(`${execution}`, { errorCode: 503, retryAfter });
    }
    if (name.startsWith("max_duration")) await setTimeout(2 * SOON);
    throw new Error(`${execution}`);
  }

  function broken(ctx: Context, name: string, options: RunOptions<never>): Promise<unknown> {
    const action = async (): Promise<never> => {
      throw new Error(`${await rt.note(name)}`);
    };
    return caught(ctx.run(name, action, { ...options, ...quick }));
  }

  rt.object({
    attempt: exclusive(retries(2, "kill"), (ctx, name: string) => {
      const options = cases[name];
      return options ? caught(ctx.run("flaky", () => flaky(name), options)) : flaky(name);
    }),
    patient: exclusive(retries(2, "kill"), async (ctx) => {
      await broken(ctx, "patient", { maxRetryDuration: 10 * SOON, maxRetryAttempts: 50 });
      return (await rt.count("patient")) <= 11 ? "gave up" : "went on";
    }),
    two_runs: exclusive(retries(2, "kill"), async (ctx) => {
      for (const name of "ab") await broken(ctx, name, { maxRetryAttempts: 3 });
      return [await rt.count("a"), await rt.count("b")];
    }),
  });
}

export function rule_18_run_intervals(rt: Probe): void {
  async function flaky(): Promise<string> {
    if ((await rt.note("flaky")) % 4) throw new Error("try again");
    return "done";
  }

  rt.object({
    attempt: exclusive(retries(1, "kill"), (ctx, retryIntervalFactor: number) => {
      const intervals = { initialRetryInterval: SOON, maxRetryInterval: 10 * SOON };
      return ctx.run("flaky", flaky, { ...intervals, retryIntervalFactor });
    }),
  });
}
