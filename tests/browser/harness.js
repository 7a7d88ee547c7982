// A static server and a Chromium, for the tests and the benchmark.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { chromium } from "playwright-core";
import sirv from "sirv";

/** @param {string} path */
export const inRepository = (path) => fileURLToPath(new URL(`../../${path}`, import.meta.url));

/**
 * Serves each folder under its prefix, on loopback.
 * @param {Record<string, string>} folders
 * @param {(request: import("node:http").IncomingMessage, response: import("node:http").ServerResponse) => unknown} [intercept]
 *   Sees each request first, and returns true if it has answered.
 */
export async function serve(folders, intercept) {
  const server = createServer(async (request, response) => {
    if ((await intercept?.(request, response)) === true) return;
    const url = request.url ?? "/";
    const prefix = Object.keys(folders).find((prefix) => url.startsWith(prefix));
    if (prefix === undefined) return void response.writeHead(404).end();
    request.url = url.slice(prefix.length - 1);
    sirv(folders[prefix], { dev: true, etag: true })(request, response);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  return { origin: `http://127.0.0.1:${port}`, close: () => server.close().closeAllConnections() };
}

export const H2S = inRepository("target/release/h2s-native");

/** Starts `h2s-native serve`. @param {string[]} options @param {Record<string, string>} [environment] */
export async function serveNatively(options, environment) {
  const env = { ...process.env, ...environment };
  const server = spawn(H2S, ["serve", "--port", "0", "--device", "cpu", ...options], { env, stdio: ["ignore", "pipe", "inherit"] });
  for await (const line of createInterface(server.stdout)) {
    return { origin: line.replace("Listening on ", ""), pid: server.pid, close: () => void server.kill("SIGKILL") };
  }
  throw new Error("the server did not start");
}

/** Loopback under a name that browsers do not count as secure. */
export const INSECURE_HOST = "classroom.test";

/** @param {{ webgpu: boolean }} options Without a GPU, WebGPU is SwiftShader. */
export function launch({ webgpu }) {
  const args = webgpu ? ["--enable-unsafe-webgpu"] : ["--disable-gpu", "--disable-blink-features=WebGPU"];
  return chromium.launch({ executablePath: process.env.CHROMIUM, args: [...args, `--host-resolver-rules=MAP ${INSECURE_HOST} 127.0.0.1`] });
}
