// A thread that watches the child's main one. It stops a step that does not end, and says where.

import { Session } from "node:inspector/promises";
import { setTimeout } from "node:timers/promises";
import { workerData } from "node:worker_threads";
import { write } from "./pipe.ts";

export interface Orders {
  steps: Int32Array;
  output: number;
  parent: number;
  bundleName: string;
  mostSeconds: number; // of processor time, so that a busy machine cannot set it off
}

const TICK_MS = 100;
const MOST_BYTES = 2 * 1024 ** 3;
const MOST_LOOKS = 20;
const LOOK_MS = 1_000; // inside one long call to native code, the main thread cannot pause

const orders = workerData as Orders;

async function watch(): Promise<void> {
  let step = 0;
  let beganAt = process.cpuUsage();
  // When the simulator is killed, a child in an endless loop never sees its pipe close.
  while (process.ppid === orders.parent) {
    await setTimeout(TICK_MS);
    const now = Atomics.load(orders.steps, 0);
    if (now !== step || now % 2 === 0) {
      step = now;
      beganAt = process.cpuUsage();
      continue;
    }
    const { user, system } = process.cpuUsage(beganAt);
    if (user + system > orders.mostSeconds * 1e6) return report("blocks the event loop");
    if (process.memoryUsage.rss() > MOST_BYTES) return report("takes more than 2 GB of memory");
  }
}

async function report(what: string): Promise<void> {
  const stack = await Promise.race([mainStack(), setTimeout(LOOK_MS, "")]);
  write(orders.output, [["refuse", 0, [what, stack]]]);
}

/** The stack of the program. It looks again while it meets only the code of Node, or ours. */
async function mainStack(): Promise<string> {
  const session = new Session();
  const bundles = new Set<string>();
  session.connectToMainThread();
  session.on("Debugger.scriptParsed", ({ params }) => {
    if (params.url === orders.bundleName) bundles.add(params.scriptId);
  });
  await session.post("Debugger.enable");
  for (let look = 0; look < MOST_LOOKS; look++) {
    const places = new Promise<string[]>((resolve) => {
      session.once("Debugger.paused", ({ params }) => {
        const own = params.callFrames.filter(({ location }) => bundles.has(location.scriptId));
        resolve(own.map(({ location }) => placeOf(location)));
      });
    });
    await session.post("Debugger.pause");
    const found = await places;
    if (found.length > 0) return found.join("\n");
    await session.post("Debugger.resume");
  }
  return "";
}

function placeOf(location: { lineNumber: number; columnNumber?: number }): string {
  return `${orders.bundleName}:${location.lineNumber + 1}:${(location.columnNumber ?? 0) + 1}`;
}

void watch().finally(() => process.kill(process.pid, "SIGKILL"));
