// A conversation that keeps its newest messages in Restate, and moves older pages to files.
//
// wavetank gate --handlers chat.ts

import { createHash, randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { mkdir, open, rename, writeFile } from "node:fs/promises";
import * as restate from "@restatedev/restate-sdk";

const PAGE = 8;
const HOT = 72;

type Log = { archived: number; recent: string[] };
type View = { archive: { directory: string; messageCount: number } | null; recent: string[] };

function directoryOf(key: string): string {
  return `pages/${createHash("sha256").update(key).digest("hex")}`;
}

async function load(ctx: restate.ObjectSharedContext): Promise<Log> {
  // One key, so that a reader never sees half of an update.
  return (await ctx.get<Log>("log")) ?? { archived: 0, recent: [] };
}

async function syncDirectory(path: string): Promise<void> {
  const directory = await open(path);
  try {
    await directory.sync();
  } finally {
    await directory.close();
  }
}

async function writePage(directory: string, first: number, messages: string[]): Promise<void> {
  await mkdir(directory, { recursive: true });
  const file = `${directory}/${String(first).padStart(9, "0")}.json`;
  // In a burst, many appends ask for a page before its commit gets the lock.
  if (!existsSync(file)) {
    const staged = `pages/${randomUUID()}.tmp`;
    await writeFile(staged, JSON.stringify(messages), { flush: true });
    await rename(staged, file);
  }
  for (const path of [directory, "pages", "."]) await syncDirectory(path);
}

const chat = restate.object({
  name: "Chat",
  handlers: {
    async append(ctx: restate.ObjectContext, message: string): Promise<void> {
      const log = await load(ctx);
      log.recent.push(message);
      ctx.set("log", log);
      if (log.recent.length > HOT) ctx.objectSendClient(chat, ctx.key).archive();
    },

    // Shared, so that no append waits for the disk behind the object's lock.
    archive: restate.handlers.object.shared(
      async (ctx: restate.ObjectSharedContext): Promise<void> => {
        const { archived, recent } = await load(ctx);
        if (recent.length <= HOT) return;
        const page = recent.slice(0, PAGE);
        await ctx.run("write page", () => writePage(directoryOf(ctx.key), archived, page));
        ctx.objectSendClient(chat, ctx.key).commit(archived);
      },
    ),

    commit: restate.handlers.object.exclusive(
      { ingressPrivate: true },
      async (ctx: restate.ObjectContext, first: number): Promise<void> => {
        let log = await load(ctx);
        // Or else another commit has dropped this page already.
        if (first === log.archived) {
          log = { archived: first + PAGE, recent: log.recent.slice(PAGE) };
          ctx.set("log", log);
        }
        if (log.recent.length > HOT) ctx.objectSendClient(chat, ctx.key).archive();
      },
    ),

    history: restate.handlers.object.shared(
      async (ctx: restate.ObjectSharedContext): Promise<View> => {
        const { archived, recent } = await load(ctx);
        const archive = { directory: directoryOf(ctx.key), messageCount: archived };
        return { archive: archived > 0 ? archive : null, recent };
      },
    ),
  },
});

restate.serve({ services: [chat] });
