// Usage: node client.mjs WRITE_URL READ_URL LIVE VALUES_AS_JSON [--create]
// Writes the values with the official producer while it reads, and prints what it read.
import { DurableStream, IdempotentProducer, stream } from "@durable-streams/client";

const [writeUrl, readUrl, live, values, create] = process.argv.slice(2);
const options = { url: writeUrl, contentType: "application/json" };
const target = create ? await DurableStream.create(options) : new DurableStream(options);
const producer = new IdempotentProducer(target, "official", { lingerMs: 0 });
const [first, ...rest] = JSON.parse(values);

producer.append(JSON.stringify(first));
await producer.flush();
const seen = [];
const reading = (async () => {
  const response = await stream({ url: readUrl, offset: "-1", live });
  for await (const item of response.jsonStream()) seen.push(item);
})();
for (const value of rest) {
  producer.append(JSON.stringify(value));
  await producer.flush();
}
await producer.close();
await reading;
console.log(JSON.stringify(seen));
