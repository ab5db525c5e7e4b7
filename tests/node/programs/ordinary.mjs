// Each function must return the same in the simulator as in a plain Node process.

import { AsyncLocalStorage } from "node:async_hooks";
import * as nodeCrypto from "node:crypto";
import * as fs from "node:fs";
import * as files from "node:fs/promises";
import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import * as timers from "node:timers/promises";
import { promisify } from "node:util";
import * as zlib from "node:zlib";

async function outcomes(calls) {
  const seen = {};
  for (const [name, call] of Object.entries(calls)) {
    try {
      seen[name] = (await call()) ?? null;
    } catch (error) {
      seen[name] = `${error.name} ${error.code}`;
    }
  }
  return seen;
}

export function promisedFiles() {
  const read = (path) => files.readFile(path, "utf8");
  return outcomes({
    "read a missing file": () => read("a"),
    "write in a missing folder": () => files.writeFile("d/a", "x"),
    "make a folder in a missing one": () => files.mkdir("d/e"),
    "make folders": async () => void (await files.mkdir("d/e", { recursive: true })),
    "make one again": () => files.mkdir("d"),
    write: () => files.writeFile("d/a", "héllo 🌊"),
    "write exclusively": () => files.writeFile("d/a", "x", { flag: "wx" }),
    append: () => files.appendFile("d/a", Buffer.from("!")),
    read: () => read("./d/e/../a"),
    "read bytes": async () => [...(await files.readFile("d/a")).subarray(0, 3)],
    "read a folder": () => read("d"),
    "write a folder": () => files.writeFile("d", ""),
    "write below a file": () => files.writeFile("d/a/b", ""),
    "write a long name": () => files.writeFile("n".repeat(256), ""),
    "write a number": () => files.writeFile("d/n", 1),
    "write when aborted": () => files.writeFile("d/n", "", { signal: AbortSignal.abort() }),
    "append at once": async () => {
      await Promise.all([..."abc"].map((letter) => files.appendFile("log", letter)));
      return [...(await read("log"))].sort();
    },
    copy: () => files.copyFile("d/a", "d/b"),
    truncate: async () => (await files.truncate("d/b", 1)) ?? read("d/b"),
    size: async () => (await files.stat("d/a")).size,
    kinds: async () => [(await files.stat("d")).isDirectory(), (await files.stat("d/a")).isFile()],
    list: async () => (await files.readdir("d")).sort(),
    "list with kinds": async () =>
      (await files.readdir("d", { withFileTypes: true })).map((e) => e.name + e.isFile()).sort(),
    "list a file": () => files.readdir("d/a"),
    "rename a missing file": () => files.rename("d/z", "d/y"),
    "rename over a folder": () => files.rename("d/b", "d/e"),
    "rename over a file": async () => (await files.rename("d/b", "d/a")) ?? read("d/a"),
    access: () => files.access("d/b"),
    "unlink a missing file": () => files.unlink("d/b"),
    "remove a full folder": () => files.rmdir("d"),
    "force a missing file": () => files.rm("z", { force: true }),
    "remove all": async () => (await files.rm("d", { recursive: true })) ?? fs.existsSync("d"),
    handle: async () => {
      const file = await files.open("h", "w+");
      await file.write("abcdef");
      await file.write(Buffer.from("XYZ"), 1, 2, 2);
      await file.sync();
      const { bytesRead, buffer } = await file.read(Buffer.alloc(9), 0, 9, 1);
      await file.close();
      await file.close();
      return buffer.toString("utf8", 0, bytesRead);
    },
    "write to a file for reading": async () => {
      const file = await files.open("h");
      return file.write("x").finally(() => file.close());
    },
  });
}

export function otherFiles() {
  return outcomes({
    missing: () => fs.readFileSync("s"),
    "may be missing": () => fs.statSync("s", { throwIfNoEntry: false }),
    synchronous: () => {
      const descriptor = fs.openSync("s", "a");
      fs.writeSync(descriptor, "one");
      fs.fsyncSync(descriptor);
      fs.closeSync(descriptor);
      return [fs.readFileSync("s", "utf8"), fs.existsSync("s")];
    },
    callback: () => new Promise((done) => fs.readFile("s", "utf8", (...all) => done(all[1]))),
    "callback's error": () => new Promise((done) => fs.unlink("t", ({ code }) => done(code))),
    promisified: () => promisify(fs.readFile)("s", "utf8"),
    streams: async () => {
      await pipeline(Readable.from(["a", "b", "c"]), fs.createWriteStream("p"));
      return text(fs.createReadStream("p"));
    },
    "beside the program": () =>
      fs.readFileSync(new URL("ordinary.mjs", import.meta.url), "utf8").slice(0, 16),
  });
}

export async function order() {
  const seen = [];
  const note = (name) => () => seen.push(name);
  setTimeout(note("later"), 60);
  setTimeout(() => {
    seen.push("timer");
    setImmediate(note("immediate"));
    clearImmediate(setImmediate(note("cleared")));
    Promise.resolve().then(note("promise"));
    process.nextTick(note("tick"));
  }, 1);
  clearTimeout(Number(setTimeout(note("cleared by number"), 2)));
  await timers.setTimeout(60);
  let beats = 0;
  await new Promise((done) => {
    const beat = setInterval(() => ++beats === 3 && done(clearInterval(beat)), 1);
  });
  for (const end = Date.now() + 3; Date.now() < end; ) await timers.setImmediate();
  return [...seen, beats];
}

export function library() {
  const storage = new AsyncLocalStorage();
  return outcomes({
    "aborted sleep": () => timers.setTimeout(9e6, null, { signal: AbortSignal.timeout(1) }),
    context: () =>
      storage.run(7, () => new Promise((done) => setTimeout(() => done(storage.getStore())))),
    digest: async () => [...new Uint8Array(await crypto.subtle.digest("SHA-1", Buffer.from("a")))],
    hash: () => nodeCrypto.createHmac("sha256", "k").update("a").digest("hex"),
    derived: async () =>
      (await promisify(nodeCrypto.pbkdf2)("p", "s", 1, 8, "sha1")).toString("hex"),
    bytes: async () => (await promisify(nodeCrypto.randomBytes)(5)).length,
    uuid: () =>
      /^[\da-f]{8}-[\da-f]{4}-4[\da-f]{3}-[89ab][\da-f]{3}-[\da-f]{12}$/.test(crypto.randomUUID()),
    zipped: async () => zlib.gunzipSync(await promisify(zlib.gzip)("abc")).toString(),
    blob: async () => new Blob(["a", "b"]).text(),
    "one realm": async () => [
      new TextEncoder().encode("") instanceof Uint8Array,
      (await Response.json([]).json()).constructor === Array,
      new Date(5) instanceof Date && structuredClone(new Date(5)) instanceof Date,
    ],
  });
}
