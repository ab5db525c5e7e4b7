// For each function of `node:fs`: its arguments as the simulator takes them, and its result.

import { constants, Dirent, type PathLike, Stats } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { refuse } from "./life.ts";
import { fromBase64, toBase64 } from "./pipe.ts";
import { noteEffect } from "./restate.ts";

export interface FileOptions {
  encoding?: BufferEncoding | null;
  flag?: string | number;
  flush?: boolean;
  force?: boolean;
  recursive?: boolean;
  signal?: AbortSignal;
  throwIfNoEntry?: boolean;
  withFileTypes?: boolean;
}

export interface Call {
  name: string; // a method of `Files` in files.py
  args: unknown[];
  syscall: string; // for the message of an error, as is the path
  path?: string | undefined;
  convert?: (result: never) => unknown;
}

type File = PathLike | number | { fd: number };
type Options = FileOptions | BufferEncoding | null | undefined;
type Data = string | ArrayBufferView;
type Span = { offset?: number; length?: number; position?: number | null };
type Status = [isDirectory: boolean, size: number];

const { O_RDONLY, O_WRONLY, O_RDWR, O_CREAT, O_TRUNC, O_APPEND, O_EXCL, O_SYNC } = constants;
const BY_LETTER: Record<string, number> = {
  r: O_RDONLY,
  w: O_WRONLY | O_CREAT | O_TRUNC,
  a: O_WRONLY | O_CREAT | O_APPEND,
  x: O_EXCL,
  s: O_SYNC,
};

export const CALLS = {
  readFile(file: File, options?: Options): Call {
    const { encoding } = optionsOf(options);
    const convert = (data: string): unknown =>
      encoding ? fromBase64(data).toString(encoding) : fromBase64(data);
    return { ...on(file, "read_file", "open"), convert };
  },
  writeFile: (file: File, data: Data, options?: Options): Call => writing(file, data, options, "w"),
  appendFile: (file: File, data: Data, options?: Options): Call =>
    writing(file, data, options, "a"),
  copyFile(source: PathLike, target: PathLike, mode = 0): Call {
    noteEffect(`writes ${shown(target)}`);
    const flags = flagsOf(mode & constants.COPYFILE_EXCL ? "wx" : "w");
    return on(source, "copy_file", "copyfile", absolute(target), flags);
  },
  rename(source: PathLike, target: PathLike): Call {
    noteEffect(`replaces ${shown(target)}`);
    return on(source, "rename", "rename", absolute(target));
  },
  truncate: (path: PathLike, size = 0): Call => on(path, "truncate", "open", size),
  unlink: (path: PathLike): Call => on(path, "unlink", "unlink"),
  rmdir: (path: PathLike): Call => on(path, "remove_directory", "rmdir"),
  rm: (path: PathLike, { recursive = false, force = false }: FileOptions = {}): Call =>
    on(path, "remove", "lstat", recursive, force),
  mkdir: (path: PathLike, options?: FileOptions): Call =>
    on(path, "make_directory", "mkdir", options?.recursive ?? false),
  mkdtemp(prefix: string): Call {
    const path = prefix + Math.random().toString(36).slice(2, 8);
    return { ...on(path, "make_directory", "mkdtemp", false), convert: () => path };
  },
  readdir(path: PathLike, options?: Options): Call {
    const { recursive = false, withFileTypes } = optionsOf(options);
    const convert = (entries: [string, boolean][]): unknown[] =>
      entries.map((entry) => (withFileTypes ? direntOf(path, ...entry) : entry[0]));
    return { ...on(path, "entries", "scandir", recursive), convert };
  },
  stat: (path: File): Call => ({ ...on(path, "status", "stat"), convert: statsOf }),
  lstat: (path: File): Call => ({ ...on(path, "status", "lstat"), convert: statsOf }),
  fstat: (fd: number): Call => ({ ...on(fd, "status", "fstat"), convert: statsOf }),
  access: (path: PathLike): Call => on(path, "status", "access"),
  chmod: (path: PathLike): Call => on(path, "status", "chmod"), // the disk has no permissions
  realpath: (path: PathLike): Call => ({
    ...on(path, "status", "realpath"),
    convert: () => absolute(path),
  }),
  open(path: PathLike, flags: string | number = "r"): Call {
    if (flagsOf(flags) & (O_WRONLY | O_RDWR)) noteEffect(`writes ${shown(path)}`);
    return { ...on(path, "open", "open", flagsOf(flags)), convert: Number };
  },
  read(fd: number, target: ArrayBufferView, ...rest: unknown[]): Call {
    const [bytes, position] = spanOf(target, rest);
    const convert = (data: string): number => fromBase64(data).copy(bytes);
    return { ...on(fd, "read", "read", bytes.length, position), convert };
  },
  write(fd: number, data: Data, ...rest: unknown[]): Call {
    const [bytes, position] =
      typeof data === "string"
        ? [bytesOf(data, rest[1] as BufferEncoding | undefined), positionOf(rest[0])]
        : spanOf(data, rest);
    return { ...on(fd, "write", "write", toBase64(bytes), position), convert: () => bytes.length };
  },
  writev: (fd: number, pieces: Uint8Array[], position?: number): Call =>
    CALLS.write(fd, Buffer.concat(pieces), { position }),
  ftruncate: (fd: number, size = 0): Call => on(fd, "truncate", "ftruncate", size),
  fsync: (fd: number): Call => on(fd, "sync", "fsync"),
  fdatasync: (fd: number): Call => on(fd, "sync", "fdatasync"),
  close: (fd: number): Call => on(fd, "close", "close", true),
  /** As `close`, for a `FileHandle`, which may be closed twice. */
  release: (fd: number): Call => on(fd, "close", "close", false),
};

function on(file: File, name: string, syscall: string, ...args: unknown[]): Call {
  if (typeof file === "number") return { name, syscall, args: [file, ...args] };
  if (typeof file === "object" && "fd" in file) return on(file.fd, name, syscall, ...args);
  return { name, syscall, path: shown(file), args: [absolute(file), ...args] };
}

function writing(file: File, data: Data, options: Options, usualFlag: string): Call {
  const { encoding, flag = usualFlag, flush = false } = optionsOf(options);
  const content = toBase64(bytesOf(data, encoding ?? undefined));
  const call = on(file, "write_file", "open", content, flagsOf(flag), flush);
  if (call.path !== undefined) noteEffect(`writes ${call.path}`);
  return call;
}

function shown(path: PathLike): string {
  return path instanceof URL ? fileURLToPath(path) : path.toString();
}

function absolute(path: PathLike): string {
  return resolve("/", shown(path));
}

function optionsOf(options: Options): FileOptions {
  return typeof options === "string" ? { encoding: options } : (options ?? {});
}

function flagsOf(flags: string | number): number {
  if (typeof flags === "number") return flags;
  const bits = [...flags].reduce((sum, letter) => sum | (BY_LETTER[letter] ?? 0), 0);
  return flags.includes("+") ? (bits & ~O_WRONLY) | O_RDWR : bits;
}

function bytesOf(data: Data, encoding?: BufferEncoding): Buffer {
  if (typeof data === "string") return Buffer.from(data, encoding);
  if (ArrayBuffer.isView(data)) return Buffer.from(data.buffer, data.byteOffset, data.byteLength);
  const members = Object(data) as object;
  if (Symbol.iterator in members || Symbol.asyncIterator in members) {
    refuse("writes a file from an iterable, which is not simulated");
  }
  const error = new TypeError('The "data" argument must be of type string or a buffer');
  throw Object.assign(error, { code: "ERR_INVALID_ARG_TYPE" });
}

/** The part of a buffer, and the place in the file, from three arguments or from one object. */
function spanOf(view: ArrayBufferView, rest: unknown[]): [Buffer, number | null] {
  const isObject = typeof rest[0] === "object" && rest[0] !== null;
  const span = (
    isObject ? rest[0] : { offset: rest[0], length: rest[1], position: rest[2] }
  ) as Span;
  const from = bytesOf(view).subarray(span.offset ?? 0);
  return [from.subarray(0, span.length ?? from.length), positionOf(span.position)];
}

function positionOf(given: unknown): number | null {
  return given === undefined || given === null || Number(given) < 0 ? null : Number(given);
}

function statsOf([isDirectory, size]: Status): Stats {
  const mode = isDirectory ? constants.S_IFDIR | 0o755 : constants.S_IFREG | 0o644;
  const stats = Object.assign(Object.create(Stats.prototype), { mode, size, nlink: 1 });
  for (const name of ["atime", "mtime", "ctime", "birthtime"]) {
    // Any time that we made up could send the program down a path that it never really takes.
    const get = (): never => refuse(`reads the ${name} of a file, which is not simulated`);
    Object.defineProperties(stats, { [name]: { get }, [`${name}Ms`]: { get } });
  }
  return stats as Stats;
}

function direntOf(directory: PathLike, path: string, isDirectory: boolean): Dirent {
  return Object.assign(Object.create(Dirent.prototype), {
    name: basename(path),
    parentPath: join(shown(directory), dirname(path)),
    isDirectory: (): boolean => isDirectory,
    isFile: (): boolean => !isDirectory,
  }) as Dirent;
}
