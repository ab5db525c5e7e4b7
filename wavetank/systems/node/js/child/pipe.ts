// The two pipes to the simulator. Each side sends one line of JSON, and then waits for the other's.

import { readSync, writeSync } from "node:fs";

/** What the simulator asks. With an id other than 0, it wants the result. */
export type Command = [
  name: string,
  id: number,
  wallMs: number,
  elapsedMs: number,
  args: unknown[],
];

/** What the program asks. With an id other than 0, it wants the result. */
export type Action = [name: string, id: number, args: unknown[]];

const NEWLINE = 10;
const chunk = Buffer.allocUnsafeSlow(65_536);

export function read(descriptor: number): Command | undefined {
  const earlier: Buffer[] = [];
  for (;;) {
    const size = readSync(descriptor, chunk, 0, chunk.length, null);
    if (size === 0) return undefined;
    const piece = chunk.subarray(0, size);
    if (piece[size - 1] === NEWLINE) {
      return JSON.parse(Buffer.concat([...earlier, piece]).toString()) as Command;
    }
    earlier.push(Buffer.from(piece));
  }
}

/** If the program is blocked, it can do nothing until its last action has a result. */
export function write(descriptor: number, actions: Action[], isBlocked = false): void {
  let json = JSON.stringify([isBlocked, actions]);
  if (json.includes("\\ud")) json = JSON.stringify([isBlocked, actions], wellFormed);
  const line = Buffer.from(`${json}\n`);
  for (let written = 0; written < line.length; ) {
    written += writeSync(descriptor, line, written);
  }
}

/** Half of a surrogate pair, as a cut string can end in, is no UTF-8. */
function wellFormed(_: string, value: unknown): unknown {
  return typeof value === "string" ? value.toWellFormed() : value;
}

export function toBase64(bytes: Uint8Array): string {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength).toString("base64");
}

export function fromBase64(text: string): Buffer {
  return Buffer.from(text, "base64");
}
