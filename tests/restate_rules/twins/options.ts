// The twins of test_options.py.

import {
  type Context,
  type internal,
  type JournalValueCodec,
  type ObjectContext,
  type ObjectSharedContext,
  object,
  RestatePromise,
  service,
} from "@restatedev/restate-sdk";
import { caught, exclusive, handler, NEVER, type Probe, retries, SOON, shared } from "./probe.ts";

export function rule_26_a_handler_inherits_options(rt: Probe): void {
  async function fail(_: Context, name: string): Promise<void> {
    await rt.note(name);
    throw new Error("try again");
  }

  async function nap(ctx: Context, name: string): Promise<number> {
    const attempt = await rt.note(name);
    await ctx.sleep(0);
    return attempt;
  }

  async function read(ctx: ObjectSharedContext): Promise<unknown[]> {
    await rt.gate(ctx.key);
    return [await ctx.get("a"), await ctx.get("b"), await ctx.get("c")];
  }

  const impatient = service({
    name: `${rt.name}_impatient`,
    options: { ...retries(2, "kill"), inactivityTimeout: 0 },
    handlers: {
      fail,
      fail_more: handler({ retryPolicy: { maxAttempts: 4 } }, fail),
      nap,
      nap_on: handler({ inactivityTimeout: NEVER }, nap),
    },
  });
  const sparing = object({
    name: `${rt.name}_sparing`,
    options: { enableLazyState: true },
    handlers: {
      read0: shared(read),
      read2: shared({ enableLazyState: false }, read),
      read3: shared({ enableLazyState: true }, read),
      write: async (ctx: ObjectContext, value: string) => {
        for (const name of "abc") ctx.set(name, value);
      },
    },
  });
  const options = { ingressPrivate: true };
  rt.declare(impatient);
  rt.declare(sparing);
  rt.declare(service({ name: `${rt.name}_private`, options, handlers: { hidden: nap } }));
}

export function rule_26_a_journal_codec(rt: Probe): void {
  const space = 0x20;
  const padding: JournalValueCodec = {
    encode: (bytes) => (bytes.length > 0 ? Uint8Array.of(...bytes, space) : bytes),
    decode: async (bytes) => (bytes.at(-1) === space ? bytes.subarray(0, -1) : bytes),
  };
  rt.options = { journalValueCodecProvider: async () => padding };
  rt.object({
    store: exclusive({ inactivityTimeout: 0 }, async (ctx) => {
      await rt.note("attempt");
      ctx.set("a", await ctx.run("count", () => rt.note("run")));
      return ctx.get("a");
    }),
  });
}

export function rule_27_explicit_cancellation(rt: Probe): void {
  const callees = rt.service({
    callee: async (ctx: Context) => {
      await rt.note("callee");
      await ctx.sleep(NEVER);
    },
  });

  async function caller(context: Context): Promise<object> {
    const ctx = context as internal.ContextInternal;
    const call = ctx.serviceClient(callees).callee();
    const first = await RestatePromise.race([
      call.map(() => "call"),
      ctx.cancellation().map(() => "cancelled"),
    ]);
    const cancelled = await ctx.cancelPreviousCalls();
    return { first, "calls that it cancels": cancelled.length, "the callee": await caught(call) };
  }

  const options = { explicitCancellation: true };
  rt.declare(service({ name: `${rt.name}_deciding`, options, handlers: { caller } }));
}

export function rule_28_a_new_deployment(rt: Probe): void {
  const tell = exclusive({ inactivityTimeout: SOON, ...retries(1) }, async (ctx, name: string) => {
    await ctx.sleep(0);
    if (name === "suspended") await caught(ctx.sleep(NEVER));
    if (name === "paused") await rt.failOnce(name);
    return rt.deployment === 1 ? "old" : "new";
  });
  rt.declare(object({ name: `${rt.name}_versioned`, handlers: { tell } }));
}
