// The program's HTTP servers. They listen on no port: the simulator hands them each request.

import { EventEmitter } from "node:events";
import * as http from "node:http";
import { Answer, type Exchange, type Incoming, type Responder } from "./answers.ts";
import { respondOverHttp2 } from "./http2.ts";
import * as life from "./life.ts";
import { fromBase64 } from "./pipe.ts";
import { Socket } from "./sockets.ts";
import { soon } from "./timers.ts";

type Listener = (...args: never[]) => void;
type Server = HttpServer | Http2Server;

const FIRST_FREE_PORT = 49_152;

const listening = new Map<number, { respond: Responder; isHttp2: boolean }>();
const exchanges = new Map<number, Exchange>();

life.cleanUps.push(() => {
  listening.clear();
  exchanges.clear();
});

/** Serves requests with no server object, as for a program that only exports its handler. */
export function serve(respond: Responder): void {
  listening.set(0, { respond, isHttp2: false });
  life.tell("listening");
}

/** A response with no `Date` header, which Node would take from the real clock. */
export class UndatedResponse extends http.ServerResponse {
  override sendDate = false;
}

export class HttpServer extends http.Server {
  port: number | undefined;

  constructor(
    options?: http.ServerOptions | http.RequestListener,
    listener?: http.RequestListener,
  ) {
    const given = typeof options === "object" ? options : {};
    const onRequest = typeof options === "function" ? options : listener;
    super({ ...given, ServerResponse: UndatedResponse as typeof http.ServerResponse }, onRequest);
    this.removeAllListeners("listening"); // where Node starts a real timer
    Object.defineProperty(this, "listening", { get: () => this.port !== undefined });
  }

  override listen(...args: unknown[]): this {
    return listen(this, args, (incoming, answer) => respondOverHttp1(this, incoming, answer));
  }

  override close(callback?: () => void): this {
    return close(this, callback);
  }

  override address(): ReturnType<http.Server["address"]> {
    return addressOf(this);
  }
}

class Http2Server extends EventEmitter {
  port: number | undefined;

  listen(...args: unknown[]): this {
    if (this.listenerCount("stream") > 0) life.refuse("serves HTTP/2 by its `stream` event");
    return listen(this, args, (incoming, answer) => respondOverHttp2(this, incoming, answer));
  }

  close(callback?: () => void): this {
    return close(this, callback);
  }

  address(): ReturnType<http.Server["address"]> {
    return addressOf(this);
  }

  setTimeout(): this {
    return this;
  }
}

export function createHttpServer(...args: ConstructorParameters<typeof HttpServer>): HttpServer {
  return new HttpServer(...args);
}

export function createHttp2Server(...args: unknown[]): Http2Server {
  const server = new Http2Server();
  const onRequest = args.find((each) => typeof each === "function");
  if (onRequest) server.on("request", onRequest as () => void);
  return server;
}

life.commands.request = (id: number, incoming: Incoming, body: string, hasMore: boolean): void => {
  const answer = new Answer(id, () => exchanges.delete(id));
  const servers = [...listening.values()];
  const server =
    listening.get(incoming.port) ??
    servers.find((each) => each.isHttp2 === incoming.wantsHttp2) ??
    servers[0];
  if (server) {
    exchanges.set(id, server.respond(incoming, answer));
    input(id, body, hasMore);
  } else {
    answer.end(false);
  }
};

life.commands.input = input;

life.commands.disconnect = (id: number): void => {
  exchanges.get(id)?.disconnect();
  exchanges.delete(id);
};

function input(id: number, body: string, hasMore: boolean): void {
  const exchange = exchanges.get(id);
  if (body) exchange?.write(fromBase64(body));
  if (!hasMore) exchange?.end();
}

function listen<S extends Server>(server: S, args: unknown[], respond: Responder): S {
  const wanted = Number((args[0] as { port?: number } | undefined)?.port ?? args[0]);
  server.port = wanted || FIRST_FREE_PORT + listening.size;
  listening.set(server.port, { respond, isHttp2: server instanceof Http2Server });
  const events: EventEmitter = server;
  const callback = args.find((each) => typeof each === "function") as Listener | undefined;
  if (callback) events.once("listening", callback as () => void);
  process.nextTick(() => events.emit("listening"));
  life.tell("listening");
  return server;
}

function close<S extends Server>(server: S, callback?: () => void): S {
  const events: EventEmitter = server;
  if (server.port !== undefined) listening.delete(server.port);
  server.port = undefined;
  if (callback) events.once("close", callback);
  process.nextTick(() => events.emit("close"));
  return server;
}

function addressOf({ port }: Server): ReturnType<http.Server["address"]> {
  return port === undefined ? null : { address: "127.0.0.1", family: "IPv4", port };
}

/** Passes a request through Node's own client and server, so a framework finds what it expects. */
function respondOverHttp1(server: http.Server, incoming: Incoming, answer: Answer): Exchange {
  const [near, far] = Socket.pair();
  server.emit("connection", far);
  const { method, target: path, headers } = incoming;
  const request = http.request({ method, path, headers, createConnection: () => near });
  request.on("error", () => answer.end(false));
  request.on("response", (response) => {
    answer.head(response.statusCode as number, response.headers);
    response.on("error", () => answer.end(false));
    // Events would come a tick later, and a real answer leaves even if the program then blocks.
    response.push = (chunk: Buffer | null): boolean => {
      if (chunk) {
        answer.write(chunk);
      } else {
        answer.end(response.complete);
        soon(() => request.destroy());
      }
      return true;
    };
  });
  return {
    write: (chunk) => request.write(chunk),
    end: () => request.end(),
    disconnect: () => request.destroy(),
  };
}
