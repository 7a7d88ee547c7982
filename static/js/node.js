// The library in Node, on the CPU engine.
import { pathToFileURL } from "node:url";
import { Worker } from "node:worker_threads";
import { Highlighter } from "./highlighter.js";

/**
 * Starts the engine, which keeps the process alive until it is disposed of.
 * @param {import("./highlighter.js").Options} [options]
 * @returns {Promise<Highlighter>}
 */
export async function createHighlighter(options = {}) {
  const { packs = new URL("packs/", import.meta.url) } = options;
  const url = packs instanceof URL || /^(https?|file):/.test(packs) ? new URL(packs) : pathToFileURL(packs);
  return new Highlighter(inThread, { ...options, device: "cpu", packs: url }).whenReady();
}

/** @type {import("./connection.js").Connect} */
function inThread(hear, fail) {
  const worker = new Worker(new URL("node-worker.js", import.meta.url), { execArgv: [] });
  worker.on("message", hear).on("error", (error) => fail(error.message));
  return { send: (message) => worker.postMessage(message), close: () => void worker.terminate() };
}
