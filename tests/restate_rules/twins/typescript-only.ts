// The handlers of test_typescript_only.py.

import {
  type Context,
  type ObjectContext,
  PauseError,
  RestatePromise,
  TerminalError,
} from "@restatedev/restate-sdk";
import { caught, exclusive, NEVER, type Probe, retries, SOON } from "./probe.ts";

function onAttemptEnd(ctx: Context, report: () => Promise<void>): void {
  // The probe may have ended by then, and a rejection that nothing handles would end Node.
  ctx.request().attemptCompletedSignal.addEventListener("abort", () => report().catch(() => {}));
}

function declareWork(rt: Probe): void {
  async function work(ctx: ObjectContext, place: string): Promise<void> {
    const isFirst = (await rt.note(`attempt of ${ctx.key}`)) === 1;
    const report = async (step: string) => (isFirst ? rt.keep(ctx.key, step) : undefined);
    onAttemptEnd(ctx, () => report("signal"));
    try {
      if (place === "in a run") {
        await ctx.run("held", () => rt.gate(ctx.key).then(() => report("closure ends")));
      } else if (place === "at a sleep") {
        await rt.note(ctx.key);
        await ctx.sleep(NEVER);
      } else {
        await rt.gate(ctx.key);
      }
      await report("goes on");
      await ctx.run("next", () => report("next run"));
    } catch (error) {
      await report("catch");
      throw error;
    } finally {
      await report("finally");
    }
  }

  rt.object({ work });
}

export const rule_07_an_attempt_is_ended = declareWork;
export const rule_25_an_attempt_loses_its_server = declareWork;

export function rule_07_an_attempt_is_ended_in_request_response(rt: Probe): void {
  declareWork(rt);
  rt.options = { bidirectional: false };
}

export function rule_07_an_attempt_is_ended_over_http1(rt: Probe): void {
  declareWork(rt);
  rt.speaksHttp1 = true;
}

export function rule_10_an_attempt_ends_itself(rt: Probe): void {
  const fail = (): never => {
    throw new Error("try again");
  };

  async function end(ctx: ObjectContext, ending: string): Promise<void> {
    onAttemptEnd(ctx, () => rt.keep(ending, "signal"));
    try {
      if (ending === "throws") fail();
      if (ending === "suspends") await ctx.sleep(NEVER);
      if (ending === "its run fails") await ctx.run("failing", fail);
    } finally {
      await rt.keep(ending, "finally");
    }
  }

  rt.object({
    patient: exclusive(retries(1), end),
    impatient: exclusive({ inactivityTimeout: SOON }, end),
  });
}

export function rule_06_a_handler_chooses_what_a_mismatch_does(rt: Probe): void {
  async function divergeOnce(ctx: ObjectContext, name: string): Promise<string> {
    const attempt = await rt.note(name);
    ctx.set("a", attempt === 2);
    await ctx.sleep(0);
    if (attempt === 1) throw new Error("try again");
    return "replayed";
  }

  rt.object({
    fail: exclusive({ onJournalMismatchErrors: "fail", ...retries(5) }, divergeOnce),
    pause: exclusive({ onJournalMismatchErrors: "pause", ...retries(5) }, divergeOnce),
  });
}

export function rule_18_a_run_asks_for_a_pause(rt: Probe): void {
  async function closure(): Promise<number> {
    const execution = await rt.note("execution");
    if (execution === 1) throw new PauseError("it needs an operator");
    return execution;
  }

  rt.object({ work: (ctx: ObjectContext) => ctx.run("pausing", closure) });
}

export function rule_10_timeouts_and_combinators(rt: Probe): void {
  const service = rt.service({
    answer: async (_: Context) => "answered",
    refuse: async (_: Context) => {
      throw new TerminalError("refused", { errorCode: 422 });
    },
  });

  async function race(ctx: ObjectContext): Promise<object> {
    const client = ctx.serviceClient(service);
    const never = () => ctx.signal("never");
    return {
      "too late": await never()
        .orTimeout(SOON)
        .catch((error: TerminalError) => error.code),
      "in time": await client.answer().orTimeout(NEVER),
      any: await RestatePromise.any([client.refuse(), never(), client.answer()]),
      all: await caught(RestatePromise.all([never(), client.refuse()])),
    };
  }

  rt.object({ streaming: race, suspending: exclusive({ inactivityTimeout: 0 }, race) });
}
