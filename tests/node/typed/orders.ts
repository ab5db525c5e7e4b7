// Given a value that does not fit its type, `place` gets stuck, and `count` does nothing.

import * as restate from "@restatedev/restate-sdk";

function approval(ctx: restate.Context) {
  return ctx.awakeable<{ by: { name: string } }>().promise;
}

export const orders = restate.service({
  name: "Orders",
  handlers: {
    place: async (ctx: restate.Context, order: { items: { price: number }[] }) => {
      await ctx.run(() => order.items.map((each) => each.price.toFixed(2)));
      return (await approval(ctx)).by.name.toUpperCase();
    },
    count: async (ctx: restate.Context, order: { items?: string[] }) => {
      for (const item of order.items ?? []) await ctx.run(() => item.length);
    },
  },
});

export const declared = restate.service({
  name: "Declared",
  handlers: {
    pick: restate.handlers.handler(
      { input: restate.serde.json.schema<string>({ enum: ["only"] }) },
      async (ctx: restate.Context, choice: string) => {
        if (choice !== "only") throw new Error("not the declared value");
        await ctx.sleep(1);
      },
    ),
  },
});
