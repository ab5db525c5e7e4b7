// What the program gets for each of Node's own modules.

import { AsyncLocalStorage } from "node:async_hooks";
import { createRequire, isBuiltin } from "node:module";
import { callbackFiles, promiseFiles } from "./files.ts";
import * as life from "./life.ts";
import { lookup } from "./names.ts";
import { expecting, withoutThreads } from "./native.ts";
import { randomFunctions } from "./random.ts";
import { clientFunctions } from "./requests.ts";
import { createHttp2Server, createHttpServer, HttpServer } from "./servers.ts";
import { promises, timers } from "./timers.ts";

type Module = Record<string, unknown>;

const SOCKET = "opens a real socket (only HTTP is simulated)";

// These compute, and touch nothing outside the program.
const HARMLESS = new Set([
  ...["assert", "assert/strict", "buffer", "console", "constants", "diagnostics_channel"],
  ...["events", "path", "path/posix", "path/win32", "perf_hooks", "process", "punycode"],
  ...["querystring", "readline", "readline/promises", "stream", "stream/consumers"],
  ...["stream/promises", "stream/web", "string_decoder", "tty", "url", "util", "util/types"],
]);

const REASONS: Record<string, string> = {
  child_process: "starts a real process",
  cluster: "starts a real process",
  worker_threads: "starts a real thread",
  dgram: SOCKET,
  dns: SOCKET,
  "dns/promises": SOCKET,
  net: SOCKET,
  tls: SOCKET,
  http2: "opens a real socket (of HTTP/2, only serving is simulated)",
};

const realRequire = createRequire(process.execPath);
const loaded = new Map<string, unknown>();
const storages: AsyncLocalStorage<unknown>[] = [];

life.cleanUps.push(() => {
  loaded.clear();
  for (const storage of storages.splice(0)) storage.disable(); // or Node would keep it for ever
});

class Storage extends AsyncLocalStorage<unknown> {
  constructor(...args: ConstructorParameters<typeof AsyncLocalStorage<unknown>>) {
    super(...args);
    storages.push(this);
  }
}

const SIMULATED: Record<string, (real: Module) => object> = {
  async_hooks: (real) => ({ ...real, AsyncLocalStorage: Storage }),
  crypto: (real) => withoutThreads(real, randomFunctions),
  dns: (real) => Object.assign(refused("dns", real), { lookup }),
  fs: (real) => ({ ...refused("fs", real), ...callbackFiles(), promises: load("fs/promises") }),
  "fs/promises": (real) => ({ ...refused("fs/promises", real), ...promiseFiles() }),
  http: (real) => ({ ...real, ...http1(real) }),
  https: (real) => ({ ...real, ...http1(real) }),
  http2: (real) => ({
    ...real,
    connect: life.refusing(REASONS.http2 as string),
    createServer: createHttp2Server,
    createSecureServer: createHttp2Server,
  }),
  module: (real) => ({ ...refused("module", real), isBuiltin, createRequire: () => load }),
  net: (real) => ({ ...refused("net", real), ...pick(real, "isIP", "isIPv4", "isIPv6") }),
  os: (real) => ({ ...real, tmpdir: () => "/tmp", hostname: () => "localhost" }),
  timers: () => ({ ...timers, promises: load("timers/promises") }),
  "timers/promises": () => ({ ...promises }),
  zlib: (real) => withoutThreads(real),
};

/** The program's `require`. Anything that is not Node's own is in the bundle, or is missing. */
export function load(path: string): unknown {
  if (!isBuiltin(path)) {
    throw Object.assign(new Error(`Cannot find module '${path}'`), { code: "MODULE_NOT_FOUND" });
  }
  const name = path.replace(/^node:/, "");
  if (!loaded.has(name)) {
    const built = expecting(() => build(name)); // `dns` opens a channel as it loads
    loaded.set(name, built);
  }
  return loaded.get(name);
}

export function installModules(): void {
  Object.assign(process, { getBuiltinModule: load });
  Object.assign(globalThis, { WebSocket: life.refusing(SOCKET) });
}

function build(name: string): unknown {
  const real = realRequire(`node:${name}`) as Module;
  if (HARMLESS.has(name)) return real;
  return SIMULATED[name]?.(real) ?? refused(name, real);
}

/** A copy whose functions end the run. Loading it is allowed: libraries load more than they use. */
function refused(name: string, real: Module): Module {
  const copy: Module = {};
  for (const [key, value] of Object.entries(real)) {
    const what = REASONS[name] ?? `calls ${key} of node:${name}, which is not simulated`;
    if (key === "promises") Object.defineProperty(copy, key, { get: () => load(`${name}/${key}`) });
    else copy[key] = typeof value === "function" ? life.refusing(what) : value;
  }
  return copy;
}

function http1(real: Module): object {
  return { createServer: createHttpServer, Server: HttpServer, ...clientFunctions(real) };
}

function pick(module: Module, ...keys: string[]): Module {
  return Object.fromEntries(keys.map((key) => [key, module[key]]));
}
