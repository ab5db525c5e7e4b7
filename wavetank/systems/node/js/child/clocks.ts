// Replaces every way to tell the time, so that the program sees only the simulator's clock.

import { clock, refusing } from "./life.ts";

let startedAtMs = 0;

export function restartClocks(): void {
  startedAtMs = clock.elapsedMs;
}

export function installClocks(): void {
  installDate();
  installIntl();
  performance.now = uptimeMs;
  Object.defineProperty(performance, "timeOrigin", { get: () => clock.wallMs - uptimeMs() });
  process.uptime = (): number => uptimeMs() / 1000;
  process.hrtime = Object.assign(hrtime, { bigint: elapsedNs });
  if ("Temporal" in globalThis) {
    const get = refusing("reads the real clock through Temporal.Now");
    Object.defineProperty(globalThis.Temporal, "Now", { get });
  }
}

function now(): number {
  return Math.floor(clock.wallMs);
}

function uptimeMs(): number {
  return clock.elapsedMs - startedAtMs;
}

function elapsedNs(): bigint {
  return BigInt(Math.round(clock.elapsedMs * 1000)) * 1000n;
}

function hrtime([seconds, nanoseconds]: [number, number] = [0, 0]): [number, number] {
  const since = elapsedNs() - BigInt(seconds) * 1_000_000_000n - BigInt(nanoseconds);
  return [Number(since / 1_000_000_000n), Number(since % 1_000_000_000n)];
}

function installDate(): void {
  Date.now = now;
  const simulated = new Proxy(Date, {
    apply: (real) => new real(now()).toString(),
    construct: (real, args, subclass) =>
      Reflect.construct(real, args.length === 0 ? [now()] : args, subclass),
  });
  Date.prototype.constructor = simulated;
  globalThis.Date = simulated;
}

/** Given no date, a format takes the present one. */
function installIntl(): void {
  const prototype = Intl.DateTimeFormat.prototype;
  const realFormat = Object.getOwnPropertyDescriptor(prototype, "format")?.get;
  const realParts = prototype.formatToParts;
  Object.defineProperty(prototype, "format", {
    get(this: Intl.DateTimeFormat): (date?: Date | number) => string {
      return (date = now()) => realFormat?.call(this)(date);
    },
  });
  prototype.formatToParts = function (date: Date | number = now()): Intl.DateTimeFormatPart[] {
    return realParts.call(this, date);
  };
}
