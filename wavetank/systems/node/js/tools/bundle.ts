// Usage: node bundle.cjs ENTRY ROOT RUNTIME
// Bundles a program, and the child that runs it. Prints the result as JSON: see program.py.

import { existsSync, readFileSync } from "node:fs";
import { createRequire, isBuiltin, SourceMap } from "node:module";
import { extname, join, relative, resolve } from "node:path";
import type * as Esbuild from "esbuild";

/** From this column of a line of the bundle on, the code is that of this file and line. */
type Origin = [column: number, file: number, line: number];

const [ENTRY, ROOT, RUNTIME] = process.argv.slice(2) as [string, string, string];
const esbuild = createRequire(ENTRY)("esbuild") as typeof Esbuild;

const SIMULATED_ROOT = "/project";
const COMMON = { bundle: true, write: false, platform: "node", target: "node22" } as const;

// The files of Restate's SDK whose class child/restate.ts needs.
const SDK_FILE = /@restatedev\/restate-sdk\/dist\/(?:endpoint\/)?(\w+)\.c?js$/;
const SDK_CLASSES: Record<string, string> = {
  context_impl: "ContextImpl",
  endpoint: "EndpointBuilder",
  node_endpoint: "NodeEndpoint",
};

const filesWithPaths = [ENTRY];
const builtIns = new Set<string>();
const missing = new Set<string>();

const simulation: Esbuild.Plugin = {
  name: "wavetank",
  setup(build): void {
    build.onResolve({ filter: /^[^./]/ }, (asked) => resolvePackage(build, asked));
    build.onLoad({ filter: /^/, namespace: "built-in" }, ({ path }) => ({
      contents: `module.exports = __wavetank.load(${JSON.stringify(path)});`,
    }));
    build.onLoad({ filter: /^/, namespace: "native" }, ({ path }) => ({ contents: stubOf(path) }));
    build.onLoad({ filter: /\.[cm]?[jt]sx?$/, namespace: "file" }, ({ path }) => adapted(path));
  },
};

async function resolvePackage(
  build: Esbuild.PluginBuild,
  { path, kind, importer, resolveDir, pluginData }: Esbuild.OnResolveArgs,
): Promise<Esbuild.OnResolveResult | undefined> {
  if (pluginData) return undefined; // our own question below
  if (isBuiltin(path)) {
    builtIns.add(path.replace(/^node:/, ""));
    return { path, namespace: "built-in" };
  }
  const found = await build.resolve(path, { kind, importer, resolveDir, pluginData: true });
  const name = /^(@[^/]+\/)?[^/]+/.exec(path)?.[0] as string;
  if (found.errors.length === 0) {
    return isNative(found.path, name) ? { path: name, namespace: "native" } : undefined;
  }
  // A library may well ask for a package that it can do without. It then fails as it would in Node.
  if (importer.includes("/node_modules/") && kind !== "import-statement") {
    return { path, namespace: "built-in" };
  }
  missing.add(name);
  return undefined;
}

function isNative(file: string, name: string): boolean {
  const folder = file.slice(0, file.lastIndexOf(`/node_modules/${name}/`) + 1);
  return folder !== "" && existsSync(join(folder, "node_modules", name, "binding.gyp"));
}

/** A program may import a native package, as long as it does not use it. */
function stubOf(name: string): string {
  const what = JSON.stringify(`uses ${name}, whose native code cannot be simulated`);
  return `const refused = __wavetank.refusing(${what});
    const members = new Proxy({}, { get: (_, key) => (key === "__esModule" ? false : refused) });
    module.exports = Object.setPrototypeOf(__wavetank.refusing(${what}), members);`;
}

/**
 * Rewrites a file's uses of its own path, and of whether it is the main one, which a bundle loses.
 * Lines keep their place. Returns nothing if the file needs no change.
 */
function adapted(path: string): Esbuild.OnLoadResult | undefined {
  const original = readFileSync(path, "utf8");
  let contents = original
    .replace(/\bimport\.meta\b/g, () => metaOf(path))
    .replace(/\brequire\.main\b/g, path === ENTRY ? "module" : "__wavetank.main");
  for (const name of ["dirname", "filename"]) {
    if (!new RegExp(`(const|let|var)\\s+__${name}\\b`).test(contents)) {
      const use = new RegExp(`(?<![\\w$.])__${name}\\b(?!\\s*[:=][^=])`, "g");
      contents = contents.replace(use, () => `${metaOf(path)}.${name}`);
    }
  }
  const sdkClass = SDK_CLASSES[SDK_FILE.exec(path)?.[1] ?? ""];
  if (sdkClass) contents += `\n__wavetank.${sdkClass}(${sdkClass});`;
  // A library's own map names files that are not installed.
  if (path.includes("/node_modules/"))
    contents = contents.replace(/^\/\/# sourceMappingURL=.*/m, "");
  if (contents === original) return undefined;
  return { contents, loader: extname(path).replace(/^\.[cm]?/, "") as Esbuild.Loader };
}

function metaOf(path: string): string {
  if (!filesWithPaths.includes(path)) filesWithPaths.push(path);
  return `__wavetank.meta(${filesWithPaths.indexOf(path)})`;
}

/** The origins of each line of the bundle. In a library, the start of the line is exact enough. */
function originsOf(code: string, map: SourceMap, sources: string[]): Origin[][] {
  const indexes = new Map(sources.map((source, index) => [source, index]));
  return code.split("\n").map((text, line) => {
    const origins: Origin[] = [];
    for (const { index: column } of text.matchAll(/[\w$]+|\S/g)) {
      const entry = map.findEntry(line, column);
      if (!("originalSource" in entry) || entry.generatedLine !== line) continue;
      const file = indexes.get(entry.originalSource) as number;
      if (origins.at(-1)?.[2] !== entry.originalLine + 1) {
        origins.push([column, file, entry.originalLine + 1]);
      }
      if (entry.originalSource.includes("node_modules/")) break;
    }
    return origins;
  });
}

async function bundleProgram(): Promise<object> {
  const contents = `import * as all from ${JSON.stringify(ENTRY)}; __wavetank.keepExports(all);`;
  const { outputFiles, metafile } = await esbuild.build({
    ...COMMON,
    stdin: { contents, resolveDir: ROOT },
    absWorkingDir: ROOT,
    outfile: "bundle.js",
    format: "esm", // the only one that allows a top-level await
    banner: { js: '(async function (__wavetank, require, module) { "use strict";' },
    footer: { js: "})" },
    plugins: [simulation],
    ignoreAnnotations: true, // Node runs each module that is imported, used or not
    sourcemap: "external",
    sourcesContent: false,
    metafile: true,
    logLevel: "silent",
  });
  const [map, code] = outputFiles.map((file) => file.text) as [string, string];
  const payload = JSON.parse(map);
  return {
    code,
    origins: originsOf(code, new SourceMap(payload), payload.sources),
    sources: payload.sources.map((source: string) => resolve(ROOT, source)),
    inputs: Object.keys(metafile.inputs).map((input) => resolve(ROOT, input)),
    filesWithPaths: filesWithPaths.map((path) => join(SIMULATED_ROOT, relative(ROOT, path))),
    builtIns: [...builtIns],
  };
}

async function bundleOurs(name: string): Promise<string | undefined> {
  const entryPoints = [join(RUNTIME, name)];
  const built = await esbuild.build({ ...COMMON, entryPoints, format: "cjs", tsconfigRaw: {} });
  return built.outputFiles[0]?.text;
}

async function main(): Promise<object> {
  try {
    const parts = [bundleProgram(), bundleOurs("main.ts"), bundleOurs("watchdog.ts")] as const;
    const [program, child, watchdog] = await Promise.all(parts);
    return { bundle: { ...program, child, watchdog } };
  } catch (failure) {
    const [first] = (failure as Esbuild.BuildFailure).errors;
    const where = first?.location ? `${first.location.file}:${first.location.line}: ` : "";
    return { problem: `${where}${first?.text}`, missing: [...missing].sort() };
  }
}

void main().then((result) => process.stdout.write(JSON.stringify(result)));
