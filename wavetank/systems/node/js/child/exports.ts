// What the program exports: handlers to serve, functions to call, or a stream client's adapter.

import { responderOf } from "./answers.ts";
import * as life from "./life.ts";
import { serveServices } from "./restate.ts";
import { serve } from "./servers.ts";

type Members = Record<string, unknown>;
type FetchHandler = (request: Request) => Promise<Response>;

let all: Members = {};

life.cleanUps.push(() => {
  all = {};
});

export function keepExports(exports: Members): void {
  all = exports;
}

/** The export that `file.ts:name` names. With no name, all of them and the default's members. */
export function exported(name: string): Members {
  if (name) return all[name] as Members;
  return Object.assign(Object.create(Object(all.default)), all);
}

life.commands.describe = (): object => {
  const functions = Object.keys(all).filter((name) => typeof all[name] === "function");
  return { names: Object.keys(all), functions };
};

life.commands.exportedValues = (names: string[]): Members => {
  const values: Members = {};
  for (const name of names) {
    const value = all[name];
    if (value instanceof Set) values[name] = [...value];
    else if (value instanceof Map) values[name] = Object.fromEntries(value);
    else if (value !== undefined && typeof value !== "function") values[name] = value;
  }
  return values;
};

/** For a program that starts no server of its own, or of which one export is to be tested. */
life.commands.serveExports = (name: string): boolean => {
  if (serveServices(name ? [all[name]] : Object.values(all))) return true;
  const value = all[name || "default"] as { fetch?: FetchHandler } | FetchHandler | undefined;
  const handler = typeof value === "function" ? value : value?.fetch?.bind(value);
  if (typeof handler !== "function") return false;
  serve(responderOf(handler as FetchHandler));
  return true;
};

life.commands.callExport = (name: string, args: unknown[]): unknown =>
  (all[name] as (...args: unknown[]) => unknown)(...args);
