// The twins of test_state.py.

import {
  type ObjectContext,
  type ObjectSharedContext,
  TerminalError,
} from "@restatedev/restate-sdk";
import { exclusive, NEVER, type Probe, retries, shared } from "./probe.ts";

export function rule_01_lock(rt: Probe): void {
  const fail = async () => {
    throw new Error("try again");
  };
  rt.object({
    running: (_: ObjectContext) => rt.gate("running"),
    suspended: exclusive({ inactivityTimeout: 100 }, (ctx) => ctx.sleep(NEVER)),
    backing_off: exclusive(retries(2, "pause", NEVER), fail),
    paused: exclusive(retries(2), fail),
    push: async (ctx: ObjectContext, item: unknown) => {
      const items = [...((await ctx.get<unknown[]>("items")) ?? []), item];
      ctx.set("items", items);
      return items;
    },
  });
}

export function rule_02_no_transaction(rt: Probe): void {
  rt.object({
    write: async (ctx: ObjectContext) => {
      ctx.set("a", 1);
      ctx.clear("old");
      ctx.set("a", 2);
      await ctx.sleep(0);
      await rt.gate(ctx.key);
      if (ctx.key === "fail") throw new TerminalError("refused", { errorCode: 422 });
      await ctx.sleep(NEVER);
    },
  });
}

export function rule_03_command_buffer(rt: Probe): void {
  rt.object({
    stepwise: async (ctx: ObjectContext) => {
      ctx.set("a", 1);
      await rt.gate("before an await");
      await ctx.get("a");
      await rt.gate("after an eager read");
      await ctx.sleep(0);
      ctx.set("b", 1);
      await rt.gate("after a wait");
    },
    burst: exclusive(retries(1), async (ctx) => {
      for (const name of "abc") ctx.set(name, 1);
    }),
  });
}

export function rule_04_snapshot_per_attempt(rt: Probe): void {
  rt.object({
    read: shared(retries(5), async (ctx) => {
      const first = await ctx.get("a");
      await ctx.sleep(0);
      await rt.gate(ctx.key);
      if (ctx.key === "retried" && (await rt.count("retried")) === 1) throw new Error("try again");
      return [first, await ctx.get("b")];
    }),
    overwrite: async (ctx: ObjectContext) => {
      ctx.set("a", "mine");
      ctx.clear("b");
      await ctx.get("absent");
      return [await ctx.get("a"), await ctx.get("b"), await ctx.stateKeys()];
    },
  });
}

export function rule_05_lazy_state(rt: Probe): void {
  rt.object({
    lazy: shared({ enableLazyState: true }, async (ctx) => {
      const first = await ctx.get("a");
      await rt.gate(ctx.key);
      return [first, await ctx.get("a")];
    }),
    eager: shared(async (ctx: ObjectSharedContext, names: string[]) => {
      await rt.gate(ctx.key);
      const values: Record<string, string | undefined> = {};
      for (const name of names) values[name] = (await ctx.get<string>(name))?.trim();
      return values;
    }),
    keys: shared((ctx: ObjectSharedContext) => ctx.stateKeys()),
  });
}

export function rule_06_journal(rt: Probe): void {
  const object = rt.object({
    receive: (_: ObjectContext) => rt.note("send"),
    everything: exclusive(retries(5), async (ctx): Promise<number> => {
      const attempt = await rt.note("attempt");
      await ctx.get("a");
      ctx.set("a", 1);
      ctx.clear("b");
      const runs = await ctx.run("count", () => rt.note("run"));
      await ctx.objectSendClient(object, ctx.key).receive().invocationId;
      if (attempt === 1) throw new Error("try again");
      return runs;
    }),
    diverge: exclusive(retries(3, "kill"), async (ctx, change: string) => {
      const isFirst = (await rt.note(change)) === 1;
      if (isFirst) ctx.set("a", true);
      else if (change === "value") ctx.set("a", false);
      else if (change === "name") ctx.set("b", true);
      else ctx.clear("a");
      await ctx.sleep(0);
      if (isFirst) throw new Error("try again");
    }),
  });
}
