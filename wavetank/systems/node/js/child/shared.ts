// Making a crash lose all that the program kept.
//
// Its modules are evaluated anew for each life. What it can change besides is the objects that all
// lives share, such as `globalThis`, so those are put back as they were. A new `vm` context would do
// that too, but then each object from Node's own functions would fail `instanceof` in the program.

type Descriptors = Map<PropertyKey, PropertyDescriptor>;

const saved = new Map<object, Descriptors>();

export function saveSharedObjects(): void {
  const classes = [
    ...[Object, Function, Array, String, Number, BigInt, Symbol, Promise, Error, Date, RegExp],
    ...[Map, Set, Buffer, Request, Response, AbortSignal],
  ];
  const others = [globalThis, process, process.env, Math, JSON, Reflect, crypto, performance];
  // Node defines many globals when they are first read.
  for (const name of Object.getOwnPropertyNames(globalThis)) Reflect.get(globalThis, name);
  for (const object of [...classes, ...classes.map((each) => each.prototype), ...others]) {
    saved.set(object, descriptorsOf(object));
  }
}

/** Undoes what the program has changed in them. Returns false if that cannot be done. */
export function restoreSharedObjects(): boolean {
  let isRestored = true;
  for (const [object, before] of saved) {
    const now = descriptorsOf(object);
    for (const key of now.keys()) {
      if (!before.has(key) && !Reflect.deleteProperty(object, key)) isRestored = false;
    }
    for (const [key, wanted] of before) {
      const found = now.get(key);
      const isSame = found && Object.is(found.value, wanted.value) && found.get === wanted.get;
      if (!isSame && !Reflect.defineProperty(object, key, wanted)) isRestored = false;
    }
  }
  return isRestored;
}

function descriptorsOf(object: object): Descriptors {
  const descriptors: Descriptors = new Map();
  for (const key of Reflect.ownKeys(object)) {
    descriptors.set(key, Object.getOwnPropertyDescriptor(object, key) as PropertyDescriptor);
  }
  return descriptors;
}
