// 64 clients for a minute, beside `--batch` on the same requests. Every reply is checked against the batch's.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { H2S, serveNatively } from "../browser/harness.js";
import { generatedText } from "./inputs.js";
import { megabytes } from "./memory.js";

const CLIENTS = 64;
const SECONDS = 60;

/** @returns {AsyncGenerator<string[]>} */
export async function* measureServer() {
  const paragraphs = generatedText().split("\n\n");
  const request = (/** @type {number} */ nth) =>
    JSON.stringify({ question: `Who rents locker ${nth}?`, document: `${paragraphs[nth % paragraphs.length]}\n\nLocker ${nth} is rented by firm ${nth * 7}.` });
  const server = await serveNatively([]);
  /** @type {{ spans: unknown }[]} */
  const replies = [];
  /** @type {number[]} */
  const memory = [];
  const [start, sampler] = [performance.now(), setInterval(() => memory.push(megabytes([server.pid])), 10_000)];
  let sent = 0;
  const client = async () => {
    while (performance.now() - start < SECONDS * 1000) {
      const nth = sent++;
      const response = await fetch(`${server.origin}/v1/highlight`, { method: "POST", body: request(nth) });
      replies[nth] = /** @type {any} */ (await response.json());
    }
  };
  await Promise.all(Array.from({ length: CLIENTS }, client)).finally(() => [clearInterval(sampler), server.close()]);
  yield [`Requests a second, ${CLIENTS} clients`, ((sent * 1000) / (performance.now() - start)).toFixed(2)];
  yield ["Memory every ten seconds, MB", memory.join(", ")];

  const batch = spawn(H2S, ["highlight", "--batch", "-", "--device", "cpu"], { stdio: ["pipe", "pipe", "inherit"] });
  batch.stdin.end(Array.from(replies.keys(), request).join("\n"));
  const times = [];
  for await (const line of createInterface(batch.stdout)) {
    assert.deepEqual(replies[times.length].spans, JSON.parse(line).spans);
    times.push(performance.now());
  }
  yield ["Lines a second, `--batch`", (((times.length - 1) * 1000) / (times[times.length - 1] - times[0])).toFixed(2)];
  yield ["Replies equal to the batch's", `${times.length} of ${sent}`];
}
