// Each way to define a handler.

import type { Context, ObjectContext, ObjectSharedContext } from "@restatedev/restate-sdk";
import * as restate from "@restatedev/restate-sdk";
import { workflow as flow } from "@restatedev/restate-sdk";
import * as gen from "@restatedev/restate-sdk-gen";

async function byReference(ctx: ObjectContext, _: number): Promise<boolean> {
  return ctx.awakeable<boolean>().promise;
}

function logged<A extends unknown[]>(handler: (...args: A) => Promise<void>) {
  return (...args: A) => handler(...args);
}

export const forms = restate.object({
  name: "Forms",
  handlers: {
    byReference,
    async method(_: ObjectContext, __: number) {},
    shared: restate.createObjectSharedHandler(async (_: ObjectSharedContext, __: number) => {}),
    optional: restate.handlers.object.exclusive({}, async (_: ObjectContext, __?: number) => {}),
    wrappedNone: restate.handlers.object.shared(async (_: ObjectSharedContext) => {}),
    wrappedUntyped: restate.createObjectHandler(async (_: ObjectContext, input) => `${input}`),
    logged: logged(async (_: ObjectContext, __: number) => {}),
    loggedNone: logged(async (_: ObjectContext) => {}),
  },
});

export const renamed = flow({
  name: "Flow",
  handlers: { run: async (_: restate.WorkflowContext, __: number) => {} },
});

export const generators = gen.service({
  name: "Generators",
  handlers: {
    *plain(_: number) {
      return yield* gen.awakeable<string>().promise;
    },
    *none() {},
    wrapped: gen.serdes(
      { input: restate.serde.json as restate.Serde<number>, output: restate.serde.empty },
      function* (_: number) {},
    ),
  },
});

export function named(name: string) {
  return restate.service({ name, handlers: { made: async (_: Context, __: number) => {} } });
}
