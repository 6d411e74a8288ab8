import { once } from "node:events";
import { connect, createServer } from "node:net";

/**
 * A network that can go wrong between a browser and the gateway. Every stream request is listed in `streams`.
 * `rule(stream)` may return a whole response to give instead, and `stream.deliver` may be replaced at any time.
 */
export async function startProxy(t, port) {
  const proxy = { streams: [], rule: () => undefined };
  const sockets = new Set();
  const server = createServer((browser) => {
    const gateway = connect(port, "127.0.0.1");
    let stream;
    for (const socket of [browser, gateway]) {
      sockets.add(socket.setNoDelay(true).on("error", () => {}));
      socket.on("close", () => (browser.destroy(), gateway.destroy()));
    }
    browser.on("data", (bytes) => {
      const target = /^GET (\/v2\/boards\/\S+)/.exec(bytes.toString())?.[1];
      if (target) {
        const isWebSocket = /upgrade: websocket/i.test(bytes.toString());
        const write = (data) => browser.write(data);
        stream = { target, isWebSocket, at: Date.now(), head: "", write, deliver: write, cut: () => browser.destroy() };
        proxy.streams.push(stream);
        const response = proxy.rule(stream);
        if (response) return browser.end(response);
      }
      gateway.write(bytes);
    });
    gateway.on("data", (bytes) => {
      if (!stream) return browser.write(bytes);
      stream.head ||= bytes.toString().split("\r\n\r\n")[0];
      stream.deliver(bytes);
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => (server.close(), sockets.forEach((socket) => socket.destroy())));
  return Object.assign(proxy, { origin: `http://127.0.0.1:${server.address().port}` });
}
