// Requests through `node:http` and `node:https`, as axios and many API clients make them.
//
// Node's own client runs as it is. Its connection leads to a server in memory, which passes each
// request on to the simulated network.

import * as http from "node:http";
import { endToEnd } from "./answers.ts";
import { send } from "./fetch.ts";
import * as life from "./life.ts";
import { noteRequest } from "./restate.ts";
import { HttpServer } from "./servers.ts";
import { Socket } from "./sockets.ts";

type Destination = { host?: string; port?: number };
type Client = Pick<typeof http, "Agent" | "request">;

/** The simulated client functions for `real`, which is `node:http` or `node:https`. */
export function clientFunctions(real: object): object {
  const { Agent, request } = real as Client;
  const scheme = Agent === http.Agent ? "http" : "https";
  Object.assign(Agent.prototype, {
    createConnection: (destination: Destination): Socket => connect(scheme, destination),
  });
  // A life must not find the connections of the one before.
  const globalAgent = new Agent();
  Object.assign(real, { globalAgent });

  function noted(...args: Parameters<typeof request>): http.ClientRequest {
    const made = request(...args);
    noteRequest(made.method, `${scheme}://${made.host}/`, life.stackHere());
    return made;
  }

  const get: typeof noted = (...args) => noted(...args).end();
  return { globalAgent, request: noted, get };
}

function connect(scheme: string, { host, port }: Destination): Socket {
  const stack = life.stackHere();
  const [near, far] = Socket.pair();
  const relay = new HttpServer((request, response) => {
    const chunks: Buffer[] = [];
    request.on("data", (chunk: Buffer) => chunks.push(chunk));
    request.on("end", () => {
      const url = new URL(`${scheme}://${host}:${port}${request.url}`).href;
      const { host: _, ...headers } = endToEnd(request.headers);
      const body = Buffer.concat(chunks);
      const hangUp = send(
        { method: request.method as string, url, headers, body, stack },
        {
          head(status, fields): void {
            response.writeHead(status, { ...endToEnd(fields), connection: "close" }).flushHeaders();
          },
          piece: (chunk) => response.write(chunk),
          end: (error) => (error ? near.destroy(error) : response.end()),
        },
      );
      response.on("close", hangUp);
    });
  });
  relay.emit("connection", far);
  return near;
}
