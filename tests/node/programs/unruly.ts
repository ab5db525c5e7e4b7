// Each function does one thing that the simulator must not let by.

import { execSync } from "node:child_process";
import { lookup } from "node:dns/promises";
import { stat, symlink } from "node:fs/promises";
import { connect } from "node:net";
import { setImmediate } from "node:timers/promises";
import { Worker } from "node:worker_threads";
import { createGzip } from "node:zlib";
import { open } from "lmdb";

export const socket = () => connect(0, "127.0.0.1");
export const webSocket = () => new WebSocket("ws://127.0.0.1:0");
export const name = () => lookup("127.0.0.1");
export const child = () => execSync("true");
export const thread = () => new Worker("", { eval: true });
export const hidden = () => process.getBuiltinModule("net").createServer();
export const native = () => open({ path: "data" });
export const zipping = () => createGzip();
export const channel = () => new MessageChannel();
export const waiting = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
export const link = () => symlink("a", "b");
export const age = async () => (await stat("/tmp")).mtimeMs;
export const stranger = () => fetch("https://stranger.test/a");
export const exit = () => process.exit(3);
export const forgotten = () => void Promise.reject(new RangeError("nobody waits"));

export function caught() {
  try {
    connect({ port: 0 });
  } catch {}
}

export function spin() {
  for (let n = 0; ; n++) if (n < 0) return;
}

export async function spinOnPromises() {
  for (;;) await null;
}

export async function spinOnImmediates() {
  for (;;) await setImmediate();
}
