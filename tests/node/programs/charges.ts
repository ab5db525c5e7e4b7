// A host that counts the different keys that it has been sent.

const keys = new Set();

export default {
  async fetch(request: Request) {
    if (request.method === "POST") keys.add(await request.text());
    return Response.json(keys.size);
  },
};
