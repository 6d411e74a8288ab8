// Bun as its guides set it up for broadcasting: one topic, `server.publish`, and its shared compressor.
// Each line of input is a version, the whole board and the diff, with tabs between them, or else "collect".

const [compression, cert, key] = Bun.argv.slice(2);
const compress = compression === "on";
let board = "";

const server = Bun.serve({
  hostname: "127.0.0.1",
  port: 0,
  tls: cert ? { cert: Bun.file(cert), key: Bun.file(key) } : undefined,
  fetch: (request) => (server.upgrade(request) ? undefined : new Response(null, { status: 404 })),
  websocket: {
    perMessageDeflate: compress,
    /** @param {{send: (text: string, compress: boolean) => void, subscribe: (topic: string) => void}} socket */
    open(socket) {
      socket.send(board, compress);
      socket.subscribe("board");
    },
    message() {},
  },
});
console.log(`127.0.0.1:${server.port}`);

for await (const line of console) {
  if (line === "collect") {
    Bun.gc(true);
    continue;
  }
  const [, full, diff] = line.split("\t");
  board = full;
  if (diff) server.publish("board", diff, compress);
}
process.exit();
