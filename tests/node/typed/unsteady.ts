// No replay of this matches its journal.

import * as restate from "@restatedev/restate-sdk";

// As a dependency of Express does while it loads.
try {
  (process as unknown as { binding(name: string): unknown }).binding("buffer");
} catch {}

export const plain = restate.object({
  name: "Plain",
  handlers: {
    roll: async (ctx: restate.ObjectContext) => {
      ctx.set("die", Math.random());
      await ctx.sleep(1);
    },
  },
});
