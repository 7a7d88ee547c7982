// Gives a Node thread what the engine expects of a web worker.
import { readFile } from "node:fs/promises";
import { parentPort } from "node:worker_threads";

const port = /** @type {MessagePort} */ (/** @type {unknown} */ (parentPort));
const fetchRemote = fetch;

Object.assign(globalThis, {
  name: "engine",
  postMessage: port.postMessage.bind(port),
  addEventListener: port.addEventListener.bind(port),
  /** @param {Request | URL} request */
  async fetch(request) {
    const url = new URL(request instanceof Request ? request.url : request);
    if (url.protocol !== "file:") return fetchRemote(request);
    const type = url.pathname.endsWith(".wasm") ? "application/wasm" : "application/octet-stream";
    return new Response(await readFile(url), { headers: { "content-type": type } });
  },
});
await import("./worker.js");
