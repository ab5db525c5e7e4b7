// The twins of test_waiting.py.

import {
  type Context,
  type InvocationId,
  type ObjectContext,
  RestatePromise,
  rpc,
  TerminalError,
  type WorkflowContext,
  type WorkflowSharedContext,
} from "@restatedev/restate-sdk";
import { caught, exclusive, NEVER, type Probe, retries, SOON, shared } from "./probe.ts";

const refusal = () => new TerminalError("no", { errorCode: 403 });

export function rule_19_awakeables(rt: Probe): void {
  const service = rt.service({
    complete: async (ctx: Context, [id, values]: [string, string[]]) => {
      for (const value of values) {
        if (value === "no") ctx.rejectAwakeable(id, refusal());
        else ctx.resolveAwakeable(id, value);
      }
      return "ignored";
    },
  });
  rt.object({
    wait: (ctx: ObjectContext, values: string[]) => {
      const { id, promise } = ctx.awakeable();
      ctx.serviceSendClient(service).complete([id, values]);
      return caught(promise);
    },
    wait_late: async (ctx: ObjectContext, values: string[]) => {
      const { id, promise } = ctx.awakeable();
      await ctx.serviceClient(service).complete([id, values]);
      return promise;
    },
    retried: exclusive(retries(2), async (ctx) => {
      await rt.keep("ids", ctx.awakeable().id);
      await rt.failOnce("retried");
    }),
  });
}

export function rule_19_signals(rt: Probe): void {
  async function listen(ctx: ObjectContext, name: string): Promise<unknown[]> {
    await rt.gate(name);
    const fails = name === "backing-off" || name === "paused";
    if (fails && (await rt.count(name)) === 1) throw new Error("try again");
    return [await caught(ctx.signal("s")), await caught(ctx.signal("s"))];
  }

  const object = rt.object({
    running: listen,
    backing_off: exclusive(retries(2, "pause", NEVER), listen),
    suspended: exclusive({ inactivityTimeout: SOON }, listen),
    paused: exclusive(retries(1), listen),
    listener: listen,
    forgotten: exclusive(
      { journalRetention: 0, idempotencyRetention: 0 },
      async (ctx) => ctx.request().id,
    ),
    barrier: shared(async () => {}),
  });
  rt.service({
    signal: async (ctx: Context, [id, key, values]: [InvocationId, string, string[]]) => {
      const signal = ctx.invocation(id).signal("s");
      for (const value of values) {
        if (value === "no") signal.reject(refusal());
        else signal.resolve(value);
      }
      await ctx.objectClient(object, key).barrier();
    },
    schedule: async (ctx: Context) => {
      const client = ctx.objectSendClient(object, "scheduled");
      const id = await client.listener("scheduled", rpc.sendOpts({ delay: 1000 })).invocationId;
      ctx.invocation(id).signal("s").resolve("early");
      return id;
    },
  });
}

export function rule_20_workflow_runs_once(rt: Probe): void {
  const workflow = rt.workflow({
    run: async (ctx: WorkflowContext, name: string) => {
      ctx.set("name", name);
      await ctx.sleep(0);
      await rt.gate(ctx.key);
      return name;
    },
    look: (ctx: WorkflowSharedContext) => ctx.get("name"),
  });
  rt.service({
    again: async (ctx: Context, original: string) => {
      const call = await caught(ctx.workflowClient(workflow, "k").run("second"));
      const sent = await ctx.workflowSendClient(workflow, "k").run("third").invocationId;
      return { call, "send gives its id": sent === original };
    },
  });
}

function declareForgetfulWorkflow(rt: Probe, workflowRetention: number): void {
  async function look(ctx: WorkflowSharedContext): Promise<unknown[]> {
    return [await ctx.get("a"), await ctx.promise("p").peek()];
  }

  async function run(ctx: WorkflowContext): Promise<unknown[]> {
    const found = await look(ctx);
    ctx.set("a", "set");
    await caught(ctx.promise("p").resolve("resolved"));
    return found;
  }

  rt.workflow({ run, look }, { workflowRetention });
}

export function rule_20_workflow_retention(rt: Probe): void {
  declareForgetfulWorkflow(rt, SOON);
}

export function rule_20_workflow_with_no_retention(rt: Probe): void {
  declareForgetfulWorkflow(rt, 0);
}

export function rule_21_promises(rt: Probe): void {
  rt.workflow({
    run: async (ctx: WorkflowContext) => {
      ctx.clearAll();
      const values = [];
      for (const name of ["early", "good", "bad"]) values.push(await caught(ctx.promise(name)));
      return values;
    },
    wait: async (ctx: WorkflowSharedContext) => {
      const value = ctx.promise("good").get();
      await ctx.sleep(0);
      await rt.note("waiting");
      return value;
    },
    peek: (ctx: WorkflowSharedContext, name: string) => caught(ctx.promise(name).peek()),
    resolve: (ctx: WorkflowSharedContext, [name, value]: [string, string]) =>
      caught(ctx.promise(name).resolve(value)),
    reject: (ctx: WorkflowSharedContext, name: string) => caught(ctx.promise(name).reject("no")),
  });
}

export function rule_10_what_wakes_a_handler(rt: Probe): void {
  const service = rt.service({
    echo: async (_: Context, text: string) => {
      if (text === "fail") throw new TerminalError("refused", { errorCode: 422 });
      return text;
    },
  });

  async function combine(ctx: ObjectContext): Promise<object> {
    const call = (text: string) => ctx.serviceClient(service).echo(text);
    const select = await RestatePromise.race([
      ctx.sleep(NEVER).map(() => ["sleep"]),
      call("b").map((value) => ["call", value]),
    ]);
    const failure = await caught(RestatePromise.race([ctx.signal("never"), call("fail")]));
    const last = ctx.awakeable();
    const first = await RestatePromise.any([last.promise, call("b")]);
    ctx.resolveAwakeable(last.id, "a");
    const inOrder = [first, await last.promise];
    const both = [call("fail"), call("b")];
    await RestatePromise.allSettled(both);
    const gather = [];
    for (const each of both) gather.push(await caught(each));
    return { select, "select of a failure": failure, as_completed: inOrder, gather };
  }

  rt.object({ streaming: combine, suspending: exclusive({ inactivityTimeout: 0 }, combine) });
}
