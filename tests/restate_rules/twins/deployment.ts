// A twin declares the same handlers as the probe of its name, in the Python file of its file's name.

import { once } from "node:events";
import * as http from "node:http";
import * as http2 from "node:http2";
import type { AddressInfo } from "node:net";
import * as restate from "@restatedev/restate-sdk";
import * as attempts from "./attempts.ts";
import * as calls from "./calls.ts";
import * as invocations from "./invocations.ts";
import * as operator from "./operator.ts";
import * as options from "./options.ts";
import { ask, Probe } from "./probe.ts";
import * as state from "./state.ts";
import * as typescriptOnly from "./typescript-only.ts";
import * as waiting from "./waiting.ts";

interface Deployment {
  twin: string;
  name: string;
  number: number;
}

const twins: Record<string, (rt: Probe) => void> = {
  ...attempts,
  ...calls,
  ...invocations,
  ...operator,
  ...options,
  ...state,
  ...typescriptOnly,
  ...waiting,
};

/** Serves the twin of the probe at this URL. It returns what the admin API needs to register it. */
export async function deploy(
  url: string,
  watch?: (response: http2.Http2ServerResponse) => void,
): Promise<object> {
  const { twin, name, number } = await ask<Deployment>(url, "deployment");
  const declare = twins[twin];
  if (!declare) throw new Error(`the probe ${twin} has no twin: write one, or pass only="python"`);
  const rt = new Probe(url, name, number);
  declare(rt);
  const endpoint = restate.createEndpointHandler({ ...rt.options, services: rt.services });
  const server = rt.speaksHttp1
    ? http.createServer(endpoint)
    : http2.createServer((request, response) => {
        watch?.(response);
        endpoint(request, response);
      });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address() as AddressInfo;
  return { uri: `http://127.0.0.1:${port}`, use_http_11: rt.speaksHttp1 };
}
