// The twins of test_invocations.py.

import { setTimeout } from "node:timers/promises";
import {
  type ObjectContext,
  type ObjectSharedContext,
  TerminalError,
} from "@restatedev/restate-sdk";
import { exclusive, NEVER, PATIENCE, type Probe, retries, shared } from "./probe.ts";

const BRIEF = 200;

export function rule_07_run_at_least_once(rt: Probe): void {
  async function stuck(signal: AbortSignal): Promise<string> {
    if ((await rt.note("began")) > 1) {
      await rt.seen("zombie ended");
      await rt.keep("ends", "fresh");
      return "fresh";
    }
    // Nothing cancels a closure, but it can heed the signal.
    await setTimeout(PATIENCE, undefined, { signal }).catch(() => rt.note("cancelled"));
    await rt.seen("began", 2);
    await rt.keep("ends", "stale");
    await rt.note("zombie ended");
    return "stale";
  }

  rt.object({
    flaky: exclusive(retries(5), (ctx) =>
      ctx.run("flaky", async () => {
        const executions = await rt.note("flaky");
        if (executions < 3) throw new Error("try again");
        return executions;
      }),
    ),
    stuck: exclusive({ inactivityTimeout: BRIEF, abortTimeout: BRIEF, ...retries(500) }, (ctx) =>
      ctx.run("stuck", () => stuck(ctx.request().attemptCompletedSignal)),
    ),
  });
}

export function rule_08_sends(rt: Probe): void {
  const object = rt.object({
    look: shared(async (ctx: ObjectSharedContext) => {
      await rt.keep("sees", await ctx.get("a"));
      await rt.note("looked");
    }),
    receive: async (ctx: ObjectContext, number: number) => {
      await rt.keep(ctx.key, number);
      await rt.note("received");
    },
    sender: async (ctx: ObjectContext): Promise<void> => {
      ctx.set("a", "set before");
      await ctx.objectSendClient(object, "k").look().invocationId;
      await rt.gate("sent");
      for (let number = 0; number < 5; number++) {
        for (const key of ["k", "other"]) ctx.objectSendClient(object, key).receive(number);
      }
      throw new TerminalError("refused", { errorCode: 422 });
    },
  });
}

export function rule_09_retries(rt: Probe): void {
  const object = rt.object({
    by_default: async (_: ObjectContext) => {
      if ((await rt.note("by default")) < 3) throw new Error("try again");
    },
    pausing: exclusive(retries(3), async () => {
      await rt.note("pausing");
      throw new Error("try again");
    }),
    advancing: exclusive(retries(3), async (ctx) => {
      const attempt = await rt.note("advancing");
      for (let step = 0; step < attempt; step++) await ctx.sleep(0);
      if (attempt < 6) throw new Error("try again");
    }),
    child: shared(async () => {
      await rt.gate("child");
      return "ran";
    }),
    dying: exclusive(retries(3, "kill"), async (ctx): Promise<void> => {
      await rt.keep("sent", await ctx.objectSendClient(object, ctx.key).child().invocationId);
      await rt.gate("dying");
      throw new Error("try again");
    }),
  });
}

export function rule_10_timeouts(rt: Probe): void {
  const brief = { inactivityTimeout: BRIEF };
  const object = rt.object({
    alarm: shared(async () => {
      await rt.gate("alarm");
      return "awake";
    }),
    waiting: exclusive(brief, async (ctx): Promise<string> => {
      await rt.note("attempt");
      await ctx.run("count", () => rt.note("run"));
      return ctx.objectClient(object, ctx.key).alarm();
    }),
    slow: exclusive(brief, (ctx) =>
      ctx.run("slow", async () => {
        await rt.note("slow run");
        return setTimeout(3 * BRIEF, "done");
      }),
    ),
    hung: exclusive({ ...brief, abortTimeout: 2 * BRIEF, ...retries(1, "kill") }, () =>
      rt.gate("hung"),
    ),
  });
}

export function rule_11_idempotency_keys(rt: Probe): void {
  const count = async (_: ObjectContext, body: string) => [body, await rt.note("ran")];
  rt.object({ count, twin: count, held: (_: ObjectContext) => rt.gate("held") });
}

export function rule_12_cancel_and_kill(rt: Probe): void {
  async function child(_: ObjectSharedContext, name: string): Promise<string> {
    await rt.gate(`children of ${name}`);
    return "ran";
  }

  const object = rt.object({
    shared: shared(child),
    exclusive: exclusive(child),
    parent: async (ctx: ObjectContext, name: string): Promise<string> => {
      await rt.keep(name, [
        await ctx.objectSendClient(object, ctx.key).shared(name).invocationId,
        await ctx.objectSendClient(object, ctx.key).exclusive(name).invocationId,
        await ctx.objectSendClient(object, `not-${ctx.key}`).exclusive(name).invocationId,
      ]);
      try {
        await (name === "cancel at an await" ? ctx.sleep(NEVER) : rt.gate(name));
      } catch (error) {
        if (error instanceof TerminalError) await rt.keep(`raised by ${name}`, error.code);
        throw error;
      }
      return "done";
    },
    hold: (_: ObjectContext, gate: string) => rt.gate(gate),
    failing: exclusive(retries(1), async (ctx) => {
      await rt.failOnce("failing");
      await ctx.sleep(NEVER);
    }),
  });
}

export function rule_13_private_handlers(rt: Probe): void {
  const object = rt.object({
    private: shared({ ingressPrivate: true }, () => rt.note("ran")),
    public: (ctx: ObjectContext): Promise<number> => ctx.objectClient(object, ctx.key).private(),
  });
}
