// A handler for each kind of type.

import * as restate from "@restatedev/restate-sdk";

enum Size {
  Small = "s",
  Large = "l",
}
interface Order {
  id: string;
  count?: number;
  note: string | null;
  gift: boolean | undefined;
}
type Sum = { left: Sum; right: Sum } | number;
type Context = restate.Context;

export const shapes = restate.service({
  name: "Shapes",
  handlers: {
    none: async (_: Context) => {},
    order: async (_: Context, order: Order) => order,
    size: async (_: Context, size: Size) => size,
    literals: async (_: Context, input: "a" | 2 | true) => input,
    either: async (_: Context, input: string | number) => input,
    list: async (_: Context, input: readonly number[]) => input,
    pair: async (_: Context, input: [string, number?]) => input,
    record: async (_: Context, input: Record<string, boolean>) => input,
    both: async (_: Context, input: { a: string } & { b: Date }) => input,
    sum: async (_: Context, input: Sum) => input,
    compared: async (_: Context, event: { topic: string }) => {
      switch (event.topic) {
        case "paid":
          return 1;
        default:
          return event.topic !== "failed" && event.topic !== "";
      }
    },
    map: async (_: Context, input: { counts: Map<string, number> }) => input,
    branded: async (_: Context, input: string & { brand: "Email" }) => input,
    template: async (_: Context, input: `id-${number}`) => input,
    unknown: async (_: Context, input: unknown) => input,
    // biome-ignore lint/suspicious/noExplicitAny: it is what is tested
    any: async (_: Context, input: any) => input,
  },
});
