// A reverse proxy that serves onset under a path, and whose line can be cut.

import { once } from "node:events";
import { createServer, request } from "node:http";
import { connect } from "node:net";

const PREFIX = "/tools/onset";

/**
 * @param {import("node:test").TestContext} t
 * @param {string} target
 */
export async function proxy(t, target, { websockets = true } = {}) {
  const { hostname: host, port } = new URL(target);
  const inner = (url = "") => (url.startsWith(`${PREFIX}/`) ? url.slice(PREFIX.length) : "/outside-the-prefix");
  const server = createServer((asked, answer) => {
    const onward = request({ host, port, path: inner(asked.url), method: asked.method, headers: asked.headers });
    onward.on("response", (answered) => answered.pipe(answer.writeHead(answered.statusCode ?? 502, answered.headers)));
    asked.pipe(onward).on("error", () => answer.destroy());
  });
  server.on("upgrade", (asked, socket) => {
    if (!websockets) return void socket.destroy();
    const onward = connect({ host, port: Number(port) }).on("error", () => socket.destroy());
    const headers = Object.entries(asked.headers).map(([name, value]) => `${name}: ${value}\r\n`);
    onward.write(`GET ${inner(asked.url)} HTTP/1.1\r\n${headers.join("")}\r\n`);
    socket
      .on("error", () => onward.destroy())
      .on("close", () => onward.destroy())
      .pipe(onward)
      .pipe(socket);
  });

  let isCut = false;
  /** @type {Set<import("node:net").Socket>} */
  const sockets = new Set();
  server.on("connection", (socket) => (isCut ? socket.destroy() : sockets.add(socket)));
  const cut = () => {
    isCut = true;
    sockets.forEach((socket) => socket.destroy());
  };
  t.signal.addEventListener("abort", () => (cut(), server.close()));
  await once(server.listen(0, "127.0.0.1"), "listening");
  const address = /** @type {import("node:net").AddressInfo} */ (server.address());
  return { url: `http://127.0.0.1:${address.port}${PREFIX}/`, cut, mend: () => (isCut = false) };
}
