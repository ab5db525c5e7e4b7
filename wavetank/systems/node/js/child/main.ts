// The Node child. It runs one program, one life after another, in lock-step with the simulator.

import { Script } from "node:vm";
import { Worker } from "node:worker_threads";
import "./adapter.ts";
import { installClocks, restartClocks } from "./clocks.ts";
import { keepExports } from "./exports.ts";
import { installFetch } from "./fetch.ts";
import * as life from "./life.ts";
import { installModules, load } from "./modules.ts";
import { installNativeGuard, needsATurn, onNextTurn } from "./native.ts";
import { installProcess, noteUncaught, restartProcess } from "./process.ts";
import { installRandom, seedRandom } from "./random.ts";
import { sdkHooks } from "./restate.ts";
import { restoreSharedObjects, saveSharedObjects } from "./shared.ts";
import { installTimers, takeImmediate } from "./timers.ts";
import type { Orders } from "./watchdog.ts";

/** What tools/bundle.ts makes: the whole program, as one function. */
type Bundle = (host: object, require: unknown, module: object) => Promise<void>;

interface Setup {
  bundle: string;
  bundleName: string;
  files: string[]; // those that ask for their own path, with the entry first
  watchdog: string;
  mostSeconds: number;
}

const STACK_FRAMES = 40; // enough to get from a library back to the user's line

let bundle: Bundle;
let files: string[];
let isSpoiled = false;

life.commands.setUp = (setup: Setup): void => {
  startWatchdog(setup);
  bundle = new Script(setup.bundle, { filename: setup.bundleName }).runInThisContext() as Bundle;
  files = setup.files;
  Error.stackTraceLimit = STACK_FRAMES;
  new Response(new Request("http://warm.up", { method: "POST", body: "" }).body); // loads undici
  installClocks();
  installTimers();
  installRandom();
  installFetch();
  installModules();
  installProcess();
  saveSharedObjects();
  installNativeGuard();
};

life.commands.start = (seed: number[], explains: boolean): void => {
  life.begin();
  life.run.explains = explains;
  seedRandom(seed);
  restartClocks();
  restartProcess(files[0] as string);
  const host = { load, meta, keepExports, ...sdkHooks, refusing: life.refusing, main: {} };
  bundle(host, load, {}).then(() => life.tell("loaded"), noteUncaught);
};

life.commands.die = life.die;

/** Forgets a dead life, once it is at rest. Says "spoiled" if the child cannot take another. */
life.commands.cleanUp = (): void => {
  for (const cleanUp of life.cleanUps) cleanUp();
  isSpoiled ||= !restoreSharedObjects();
  life.begin(); // only a life can tell the simulator anything
  if (isSpoiled) life.tell("spoiled");
  life.die();
};

function meta(index: number): object {
  const filename = files[index] as string;
  const dirname = filename.slice(0, filename.lastIndexOf("/"));
  return { filename, dirname, url: `file://${encodeURI(filename)}`, main: index === 0 };
}

function startWatchdog({ watchdog, bundleName, mostSeconds }: Setup): void {
  const output = Number(process.argv[3]);
  const orders: Orders = {
    steps: life.steps,
    output,
    parent: process.ppid,
    bundleName,
    mostSeconds,
  };
  new Worker(watchdog, { eval: true, workerData: orders, stdout: true, stderr: true }).unref();
}

function turn(): void {
  onNextTurn(turn); // first, since the program may throw
  if (needsATurn()) return;
  const immediate = takeImmediate();
  if (immediate) immediate();
  else life.takeStep();
}

turn();
