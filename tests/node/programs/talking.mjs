// A server, and calls of it that must end the same in the simulator as in a plain Node process.

import { once } from "node:events";
import * as http from "node:http";
import { text } from "node:stream/consumers";

const left = Promise.withResolvers();

const server = http.createServer(async (request, response) => {
  const { method, url, headers } = request;
  const body = await text(request);
  if (url === "/moved") return response.writeHead(303, { location: "/echo?moved" }).end();
  if (url === "/empty") return response.writeHead(204).end();
  if (url === "/reset") return request.socket.destroy();
  if (url === "/silent") return;
  response.setHeader("x-said", headers["x-say"] ?? "nothing");
  if (url === "/cut") return response.write("part", () => setTimeout(() => response.destroy(), 20));
  if (url === "/endless") return response.on("close", () => left.resolve("left")).write("first");
  response.end(JSON.stringify({ method, url, body }));
});
await once(server.listen(0, "127.0.0.1"), "listening");

export async function calls(host) {
  const base = `http://${host ?? `127.0.0.1:${server.address().port}`}`;
  const failure = (promise) => promise.catch(({ name, message }) => `${name}: ${message}`);
  const post = { method: "POST", headers: { "x-say": "hello" }, body: "é" };
  const echo = await fetch(`${base}/echo?a=%20#fragment`, post);
  const moved = await fetch(`${base}/moved`, post);
  const endless = (await fetch(`${base}/endless`)).body.getReader();
  const first = Buffer.from((await endless.read()).value).toString();
  await endless.cancel();
  const [old] = await once(http.request(`${base}/old`, post).end("body"), "response");
  const impatient = http.get(`${base}/silent`, { timeout: 20 }).on("error", () => {});
  await once(impatient, "timeout");
  return {
    echo: [echo.status, echo.statusText, echo.headers.get("x-said"), await echo.json()],
    moved: [moved.redirected, await moved.json()],
    manual: (await fetch(`${base}/moved`, { redirect: "manual" })).status,
    empty: (await fetch(`${base}/empty`)).body,
    endless: [first, await left.promise],
    reset: await failure(fetch(`${base}/reset`)),
    cut: await failure((await fetch(`${base}/cut`)).text()),
    silent: await failure(fetch(`${base}/silent`, { signal: AbortSignal.timeout(20) })),
    old: [old.statusCode, old.headers["x-said"], await text(old)],
  };
}
