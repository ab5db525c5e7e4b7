// The official server (npm: @durable-streams/server), in memory and unmodified.
//
// wavetank run streams --server official-server.ts

import { DurableStreamTestServer } from "@durable-streams/server";

await new DurableStreamTestServer({ host: "127.0.0.1", longPollTimeout: 1_000 }).start();
