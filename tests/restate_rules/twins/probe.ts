// What a twin may ask of its probe. It mirrors ../driver.py, and ../typescript.py answers it.

import * as restate from "@restatedev/restate-sdk";

export const PATIENCE = 20_000;
export const SOON = 20;
export const NEVER = 3_600_000;

export const { exclusive, shared } = restate.handlers.object;
export const { handler } = restate.handlers;

/** Handler options for a retry policy. */
export function retries(maxAttempts: number, then: "pause" | "kill" = "pause", interval = SOON) {
  const waits = { initialInterval: interval, maxInterval: interval, exponentiationFactor: 1 };
  return { retryPolicy: { ...waits, maxAttempts, onMaxAttempts: then } };
}

/** The promise's value, or the code and message of its terminal error. */
export async function caught<T>(promise: PromiseLike<T>): Promise<T | [number, string]> {
  try {
    return await promise;
  } catch (error) {
    if (error instanceof restate.TerminalError) return [error.code, error.message];
    throw error;
  }
}

export async function ask<T>(url: string, question: string, ...given: unknown[]): Promise<T> {
  const answer = await fetch(`${url}/${question}`, { method: "POST", body: JSON.stringify(given) });
  return (await answer.json()) as T;
}

const inEveryObject = {
  dump: shared(async (ctx: restate.ObjectSharedContext) => {
    const state: Record<string, unknown> = {};
    for (const name of await ctx.stateKeys()) state[name] = await ctx.get(name);
    return state;
  }),
  put: async (ctx: restate.ObjectContext, values: Record<string, unknown>) => {
    for (const [name, value] of Object.entries(values)) ctx.set(name, value);
  },
};

export class Probe {
  readonly name: string;
  readonly deployment: number; // 1 for the probe's first
  options: Omit<restate.NodeEndpointOptions, "services"> = {};
  speaksHttp1 = false;
  private readonly url: string;
  private readonly declared = new Map<string, restate.EndpointOptions["services"][number]>();

  constructor(url: string, name: string, deployment: number) {
    this.url = url;
    this.name = name;
    this.deployment = deployment;
    this.object({}); // until the twin declares its own
  }

  get services(): restate.EndpointOptions["services"] {
    return [...this.declared.values()];
  }

  declare<D extends restate.EndpointOptions["services"][number]>(definition: D): D {
    this.declared.set(definition.name, definition);
    return definition;
  }

  object<M>(own: restate.ObjectOpts<M>): restate.VirtualObjectDefinition<string, M> {
    const handlers = { ...inEveryObject, ...own };
    return this.declare(restate.object<string, M>({ name: this.name, handlers }));
  }

  service<M>(handlers: restate.ServiceOpts<M> & ThisType<M>): restate.ServiceDefinition<string, M> {
    return this.declare(restate.service<string, M>({ name: `${this.name}_service`, handlers }));
  }

  workflow<M>(
    handlers: restate.WorkflowOpts<M> & ThisType<M>,
    options?: restate.WorkflowOptions,
  ): restate.WorkflowDefinition<string, M> {
    const name = `${this.name}_workflow`;
    return this.declare(restate.workflow<string, M>({ name, handlers, options }));
  }

  /** Logs an entry, and returns how often it has been logged. */
  note(entry: string | number): Promise<number> {
    return ask(this.url, "note", entry);
  }

  count(entry: string): Promise<number> {
    return ask(this.url, "count", entry);
  }

  keep(name: string, value: unknown): Promise<void> {
    return ask(this.url, "keep", name, value);
  }

  /** Logs `name`, and waits until the probe opens that gate. */
  gate(name: string): Promise<void> {
    return ask(this.url, "gate", name);
  }

  seen(entry: string, times = 1): Promise<void> {
    return ask(this.url, "seen", entry, times);
  }

  /** Logs an entry, and fails the attempt if that was the first time. */
  async failOnce(entry: string | number): Promise<void> {
    if ((await this.note(entry)) === 1) throw new Error("try again");
  }
}
