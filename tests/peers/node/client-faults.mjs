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

  async cancelled() {
    const ending = { ...UP_TO_DATE, "stream-closed": "true", "stream-cancelled": "true" };
    const url = await answering((response) => response.writeHead(200, ending).end("[]"));
    return readAll({ url, live: "long-poll" });
  },
};

console.log(JSON.stringify(await cases[name]()));
process.exit();
