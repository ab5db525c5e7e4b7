// Usage: node server.mjs PORT [DATA_DIR]
import { DurableStreamTestServer } from "@durable-streams/server";

const [port, dataDir] = process.argv.slice(2);
const server = new DurableStreamTestServer({
  host: "127.0.0.1",
  port: Number(port),
  dataDir,
  longPollTimeout: 500,
});
console.log(`Serving at ${await server.start()} `);
