// Usage: node client-faults.mjs CASE [STREAM_URL]
// Each case uses the official client alone, and prints what came of it.
import { once } from "node:events";
import { createServer } from "node:http";
import { DurableStream, IdempotentProducer, stream } from "@durable-streams/client";

const [name, url] = process.argv.slice(2);
const MOST_REQUESTS = 200;
const JSON_PAGE = { "content-type": "application/json", "stream-next-offset": "0" };
const UP_TO_DATE = { ...JSON_PAGE, "stream-up-to-date": "true" };
const EVENTS = { "content-type": "text/event-stream" };

/** A server that gives these answers, one to each request. */
async function answering(...answers) {
  const server = createServer((_, response) => answers.shift()(response));
  await once(server.listen(0, "127.0.0.1"), "listening");
  return `http://127.0.0.1:${server.address().port}/s`;
}

async function readAll(options) {
  return Array.fromAsync((await stream(options)).jsonStream());
}

function event(name, data, end = "\n") {
  return `event: ${name}${end}data: ${data}${end}${end}`;
}

function control(offset, more = {}) {
  return JSON.stringify({ streamNextOffset: String(offset), streamCursor: "1", ...more });
}

const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

const cases = {
  async firstPageOnly() {
    return (await (await stream({ url, live: false })).json()).length;
  },

  async closedStream() {
    const target = await DurableStream.create({ url, contentType: "text/plain" });
    const { promise, resolve } = Promise.withResolvers();
    let requests = 0;
    const counting = (...request) => {
      if (++requests < MOST_REQUESTS) return fetch(...request);
      resolve(`${requests} requests`);
      return new Promise(() => {});
    };
    const producer = new IdempotentProducer(target, "p", { fetch: counting, onError: resolve });
    producer.append("first");
    await producer.flush();
    await fetch(url, { method: "POST", headers: { "stream-closed": "true" } });
    producer.append("second");
    return String(await promise);
  },

  async earlyEnd() {
    const data = 'event: data\ndata:["m1"]\n\n';
    const control = 'event: control\ndata:{"streamNextOffset":"1","streamClosed":true}\n\n';
    const url = await answering(
      (response) => response.writeHead(200, UP_TO_DATE).end("[]"),
      (response) => response.writeHead(200, EVENTS).end(data),
      (response) => response.writeHead(200, EVENTS).end(data + control),
    );
    return readAll({ url, live: "sse" });
  },

  async cutEvents() {
    const url = await answering(
      (response) => response.writeHead(200, UP_TO_DATE).end("[]"),
      (response) => response.writeHead(200, EVENTS).write("event", () => response.destroy()),
    );
    const outcome = await readAll({ url, live: "sse" }).catch(() => "caught");
    await new Promise((resolve) => setTimeout(resolve, 50));
    return outcome;
  },

  async splitLineEnd() {
    const last = control(1, { upToDate: true, streamClosed: true });
    const events = event("data", '["m1"]', "\r\n") + event("control", last, "\r\n");
    const cut = events.indexOf("\n");
    const url = await answering(
      (response) => response.writeHead(200, UP_TO_DATE).end("[]"),
      async (response) => {
        response.writeHead(200, EVENTS).write(events.slice(0, cut));
        await sleep(500);
        response.end(events.slice(cut));
      },
    );
    return readAll({ url, live: "sse" });
  },

  async shortConnections() {
    const batch = (number) => (response) =>
      response
        .writeHead(200, EVENTS)
        .end(event("data", `[${number}]`) + event("control", control(number, { upToDate: true })));
    const url = await answering(
      (response) => response.writeHead(200, UP_TO_DATE).end("[]"),
      ...[1, 2, 3, 4, 5, 6].map(batch),
    );
    // On a slow machine too, each connection counts as short.
    const sseResilience = { minConnectionDuration: 30_000, logWarnings: false };
    const response = await stream({ url, live: "sse", sseResilience });
    return { items: await Array.fromAsync(response.jsonStream()), closed: response.streamClosed };
  },

  async lastChunk() {
    const last = { upToDate: true, streamClosed: true };
    const events = ["a", "b", "c"].map(
      (text, index) =>
        event("data", text) + event("control", control(index + 1, index > 1 && last)),
    );
    const url = await answering(
      (response) => response.writeHead(200, { ...UP_TO_DATE, "content-type": "text/plain" }).end(),
      (response) => response.writeHead(200, EVENTS).end(events.join("")),
    );
    let text = "";
    for await (const chunk of (await stream({ url, live: "sse" })).bodyStream()) {
      text += new TextDecoder().decode(chunk);
      await sleep(20);
    }
    return text;
  },

  async cutLastPage() {
    const last = { ...UP_TO_DATE, "stream-closed": "true", "content-length": "6" };
    const url = await answering((response) =>
      response.writeHead(200, last).write('["m', () => setTimeout(() => response.destroy(), 100)),
    );
    const response = await stream({ url, live: "long-poll" });
    const items = [];
    response.subscribeJson((batch) => items.push(...batch.items));
    await sleep(300);
    await response.closed;
    return items;
  },

  async cancelled() {
    const ending = { ...UP_TO_DATE, "stream-closed": "true", "stream-cancelled": "true" };
    const url = await answering((response) => response.writeHead(200, ending).end("[]"));
    return readAll({ url, live: "long-poll" });
  },
};

console.log(JSON.stringify(await cases[name]()));
process.exit();
