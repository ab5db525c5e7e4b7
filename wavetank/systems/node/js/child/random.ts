// Every source of random numbers, from one seeded generator: Marsaglia's xorshift128.

const state = new Uint32Array(4);

export function seedRandom(words: number[]): void {
  state.set(words);
}

function nextWord(): number {
  const first = state[0] as number;
  const last = state[3] as number;
  const mixed = first ^ (first << 11);
  state.copyWithin(0, 1);
  state[3] = last ^ (last >>> 19) ^ mixed ^ (mixed >>> 8);
  return state[3];
}

function random(): number {
  return ((nextWord() >>> 5) * 2 ** 26 + (nextWord() >>> 6)) / 2 ** 53;
}

function randomFillSync<T extends ArrayBufferView | ArrayBuffer>(
  target: T,
  offset = 0,
  size?: number,
): T {
  const view: ArrayBufferView = ArrayBuffer.isView(target) ? target : new Uint8Array(target);
  const bytes = new Uint8Array(view.buffer, view.byteOffset, view.byteLength);
  const end = size === undefined ? bytes.length : offset + size;
  for (let index = offset; index < end; index++) bytes[index] = nextWord();
  return target;
}

function randomBytes(size: number): Buffer {
  return randomFillSync(Buffer.alloc(size));
}

function randomInt(first: number, second?: number): number {
  const [least, limit] = second === undefined ? [0, first] : [first, second];
  if (!(limit > least)) throw new RangeError('The value of "max" is out of range.');
  return least + Math.floor(random() * (limit - least));
}

function randomUUID(): string {
  const bytes = randomBytes(16);
  bytes[6] = ((bytes[6] as number) & 0x0f) | 0x40; // the version
  bytes[8] = ((bytes[8] as number) & 0x3f) | 0x80; // the variant
  return bytes.toString("hex").replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
}

/** In place of those of `node:crypto`. */
export const randomFunctions = {
  randomBytes,
  pseudoRandomBytes: randomBytes,
  randomFillSync,
  randomInt,
  randomUUID,
  getRandomValues: randomFillSync,
};

export function installRandom(): void {
  Math.random = random;
  Object.assign(crypto, { randomUUID, getRandomValues: randomFillSync });
}
