// Clocks, random numbers, and places where a program can keep something.

import { randomBytes, randomInt, randomUUID } from "node:crypto";
import { writeSync } from "node:fs";
import { setTimeout } from "node:timers/promises";

let count = 0;

export async function clocks(ms) {
  const read = () => [
    Date.now(),
    Date.parse(new Date().toISOString()),
    performance.now(),
    performance.timeOrigin + performance.now(),
    Number(process.hrtime.bigint() / 1000n) / 1000,
    process.uptime() * 1000,
  ];
  const before = read();
  await setTimeout(ms);
  const passed = read().map((now, index) => Math.round(now - before[index]));
  return { passed, days: [new Intl.DateTimeFormat().format(), Date().slice(4, 15)] };
}

export function numbers() {
  const words = crypto.getRandomValues(new Uint32Array(1));
  const ids = [randomUUID(), crypto.randomUUID(), randomBytes(8).toString("hex")];
  return [Math.random(), randomInt(1e9), words[0], ...ids, process.pid];
}

export function keep() {
  globalThis.count = (globalThis.count ?? 0) + 1;
  Math.count = (Math.count ?? 0) + 1;
  process.env.COUNT = String(Number(process.env.COUNT ?? 0) + 1);
  return [++count, globalThis.count, Math.count, Number(process.env.COUNT)];
}

export function keepForGood() {
  const wasThere = "forGood" in globalThis;
  Object.defineProperty(globalThis, "forGood", { value: true });
  return wasThere;
}

export function log() {
  writeSync(1, "as pino does\n");
  console.log(new Error("with a stack"));
}

export function say(text) {
  console.log(text);
  process.stderr.write(text.slice(0, -1));
}
