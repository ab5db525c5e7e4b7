import { runConformanceTests } from "@durable-streams/server-conformance-tests";

// The opt-in subscription tests stay off: one of them registers a private-network URL.
runConformanceTests({ baseUrl: process.env.STREAMS_URL });
