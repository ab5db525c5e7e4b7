// Services that break one of Restate's rules each, beside one that keeps them. It starts no server.

import assert from "node:assert";
import { appendFile } from "node:fs/promises";
import * as restate from "@restatedev/restate-sdk";

const charge = (key: string) => fetch("https://bank.test/charge", { method: "POST", body: key });
let seen = 0;

export const sound = restate.service({
  name: "Sound",
  handlers: {
    async pay(ctx: restate.Context) {
      const key = ctx.rand.uuidv4();
      await ctx.run("charge", async () => (await charge(key)).status);
      await ctx.sleep(90_000);
      await ctx.run("log", () => appendFile("ledger", key));
    },
  },
});

export const clock = restate.object({
  name: "Clock",
  handlers: {
    async stamp(ctx: restate.ObjectContext) {
      ctx.set("at", Date.now());
      await ctx.sleep(90_000);
    },
  },
});

export const memory = restate.object({
  name: "Memory",
  handlers: {
    async count(ctx: restate.ObjectContext) {
      ctx.set("seen", ++seen);
      await ctx.sleep(90_000);
    },
  },
});

export const caller = restate.service({
  name: "Caller",
  handlers: {
    async pay(ctx: restate.Context) {
      await ctx.run("first", () => 1);
      await charge("outside a run");
      await ctx.sleep(90_000);
    },
  },
});

export const writer = restate.service({
  name: "Writer",
  handlers: {
    async log(ctx: restate.Context) {
      await appendFile("log", "outside a run");
      await ctx.sleep(90_000);
    },
  },
});

export const careless = restate.service({
  name: "Careless",
  handlers: {
    async pay(ctx: restate.Context) {
      await ctx.run("charge", async () => (await charge(crypto.randomUUID())).status);
    },
    async check(_: restate.Context) {
      assert(false, "the books do not balance");
    },
  },
});
