// Usage: node schemas.cjs ENTRY
// Prints what a program's handlers and awakeables take, by the project's own TypeScript: see
// schemas.py.

import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import type { Compiler } from "./compiler.ts";
import { openVersion5 } from "./compiler-5.ts";
import { openVersion7 } from "./compiler-7.ts";
import { definitionsIn } from "./definitions.ts";

const ENTRY = process.argv[2] as string;
const requireThere = createRequire(ENTRY);

function nearestConfig(folder: string): string | undefined {
  const file = join(folder, "tsconfig.json");
  if (existsSync(file)) return file;
  return folder === dirname(folder) ? undefined : nearestConfig(dirname(folder));
}

async function openCompiler(): Promise<Compiler> {
  const configFile = nearestConfig(dirname(ENTRY));
  const { version } = requireThere("typescript/package.json") as { version: string };
  if (Number.parseInt(version, 10) < 7) {
    return openVersion5(requireThere("typescript"), ENTRY, configFile);
  }
  const ts = await import(pathToFileURL(requireThere.resolve("typescript/sync")).href);
  const ast = await import(pathToFileURL(requireThere.resolve("typescript/ast")).href);
  return openVersion7(ts, ast, ENTRY, configFile);
}

async function main(): Promise<object> {
  let compiler: Compiler | undefined;
  try {
    compiler = await openCompiler();
    return definitionsIn(compiler);
  } catch (error) {
    return { problem: String(error).split("\n")[0] };
  } finally {
    compiler?.close();
  }
}

void main().then((result) => process.stdout.write(JSON.stringify(result)));
