// What the program sees of its process: its output, its identity, and the ways in which it ends.

import { Console } from "node:console";
import { Writable } from "node:stream";
import * as life from "./life.ts";

const FIRST_PID = 1_000;
const PIDS = 30_000;

export function installProcess(): void {
  process.removeAllListeners("newListener"); // which would start to watch real signals
  process.removeAllListeners("removeListener");
  process.removeAllListeners("warning");
  Object.assign(process, {
    exit,
    reallyExit: exit,
    abort: (): never => exit(134),
    cwd: (): string => "/",
    chdir: life.refusing("changes the working directory"),
    kill: life.refusing("sends a real signal"),
    binding,
    dlopen: life.refusing("loads native code"),
    execve: life.refusing("starts a real process"),
  });
  Object.defineProperty(process, "stdin", { get: life.refusing("reads the standard input") });
}

/** Sets up the process anew for each life, since the program may change any of it. */
export function restartProcess(entry: string): void {
  const stdout = output("stdout");
  const stderr = output("stderr");
  Object.defineProperty(process, "stdout", { value: stdout, configurable: true });
  Object.defineProperty(process, "stderr", { value: stderr, configurable: true });
  globalThis.console = Object.assign(new Console(stdout, stderr), { Console });
  process.argv = ["node", entry];
  Object.defineProperty(process, "pid", { value: FIRST_PID + Math.floor(Math.random() * PIDS) });
  process.removeAllListeners();
  process.on("uncaughtException", (thrown) => {
    if (process.listenerCount("uncaughtException") === 1) noteUncaught(thrown);
  });
}

export function noteUncaught(thrown: unknown): void {
  life.tell("uncaught", ...life.described(thrown));
  life.die();
}

/** Express and lodash ask for these two as they load, and do without them. */
function binding(name: string): never {
  if (name === "buffer" || name === "util") throw new Error(`No such module: ${name}`);
  return life.refuse("reaches for Node's internals");
}

function exit(status: unknown = 0): never {
  life.tell("exits", Number(status), life.stackHere());
  life.die();
  throw new Error("the process has ended");
}

function output(name: string): Writable {
  return new Writable({
    write(chunk: Buffer, _: BufferEncoding, done: () => void): void {
      life.tell("print", name, chunk.toString());
      done();
    },
  });
}
