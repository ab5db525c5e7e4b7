// Usage: node serve-real.ts DESCRIPTOR
// The endpoint for the real server. It takes /deploy and /crash on a socket that is already bound.

import { createServer } from "node:http";
import type { Http2ServerResponse } from "node:http2";
import { deploy } from "./deployment.ts";

const SET_STATE = 0x0403;
const HEADER_BYTES = 8; // a message's type, flags and length

let setsLeft = 0;

/** Plays a crash as the server meets it: the attempt's stream ends between two messages. */
function cutAfterTheSets(response: Http2ServerResponse): void {
  if (setsLeft === 0) return;
  const write = response.write.bind(response);
  response.write = ((chunk: Uint8Array, done: (error?: Error | null) => void): boolean => {
    const end = endOfTheLastSet(Buffer.from(chunk));
    if (end === undefined) return write(chunk, done);
    response.end(chunk.subarray(0, end));
    done();
    return true;
  }) as typeof response.write;
}

function endOfTheLastSet(chunk: Buffer): number | undefined {
  for (let end = 0; end < chunk.length && setsLeft > 0; ) {
    if (chunk.readUInt16BE(end) === SET_STATE) setsLeft--;
    end += HEADER_BYTES + chunk.readUInt32BE(end + 4);
    if (setsLeft === 0) return end;
  }
  return undefined;
}

createServer(async (request, response) => {
  const { pathname, searchParams } = new URL(request.url as string, "http://localhost");
  if (pathname === "/crash") {
    setsLeft = Number(searchParams.get("sets"));
    response.end();
    return;
  }
  try {
    response.end(
      JSON.stringify(await deploy(searchParams.get("probe") as string, cutAfterTheSets)),
    );
  } catch (error) {
    response.writeHead(500).end(String(error)); // the other probes still need this process
  }
}).listen({ fd: Number(process.argv[2]) });
