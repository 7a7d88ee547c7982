// Times the fast actor beside ONNX Runtime, then the default pipeline. Prints Markdown tables.
import { existsSync } from "node:fs";
import { mkdir, rename, writeFile } from "node:fs/promises";
import { availableParallelism, cpus } from "node:os";
import { parseArgs } from "node:util";
import ort from "onnxruntime-node";
import { inRepository } from "../browser/harness.js";
import { timePeerInChromium, timeWorker } from "./chromium.js";
import { inputs, median } from "./inputs.js";
import { timeBatch, timeCommand } from "./native.js";
import { timePeer } from "./peer.js";
import { measureReader } from "./reader.js";
import { measureServer } from "./server.js";

/** MiniLM-L6 has the fast actor's exact shape. */
const PEER_MODELS = { f32: "model.onnx", int8: "model_quantized.onnx" };

const { values: options } = parseArgs({
  options: {
    sizes: { type: "string", default: "512,8192,131072" },
    only: { type: "string", default: "native,chromium,pipeline,reader,server" },
    text: { type: "string" },
  },
});
const documents = /native|chromium|pipeline/.test(options.only) ? inputs(options.sizes.split(",").map(Number), options.text) : [];
const threads = availableParallelism();

/** @param {string} file */
async function download(file) {
  const path = inRepository(`target/peer/${file}`);
  if (existsSync(path)) return path;
  const hub = process.env.HF_ENDPOINT ?? "https://huggingface.co";
  const response = await fetch(`${hub}/Xenova/all-MiniLM-L6-v2/resolve/main/onnx/${file}`);
  if (!response.ok) throw new Error(`cannot download ${file}: ${response.status}`);
  await mkdir(inRepository("target/peer"), { recursive: true });
  await writeFile(`${path}.part`, new Uint8Array(await response.arrayBuffer()));
  await rename(`${path}.part`, path);
  return path;
}

const row = (/** @type {string[]} */ cells) => console.log(`| ${cells.join(" | ")} |`);
const whole = (/** @type {number} */ value) => Math.round(value).toLocaleString("en");

/** @param {string} title */
function table(title) {
  console.log();
  row([title, ...documents.map(({ tokens }) => `${whole(tokens)} tokens`)]);
  row(["---", ...documents.map(() => "--:")]);
}

/** @param {string} name @param {number[][]} times */
const rates = (name, times) => row([name, ...times.map((all, nth) => whole((documents[nth].tokens / median(all)) * 1000))]);
/** @param {string} name @param {number[][]} times */
const seconds = (name, times) => row([name, ...times.map((all) => (median(all) / 1000).toFixed(2))]);

console.log(`${cpus()[0].model}, ${threads} threads; ONNX Runtime ${ort.env.versions.common}`);

if (options.only.includes("native")) {
  table("Natively, tokens a second");
  for (const [precision, file] of Object.entries(PEER_MODELS)) {
    rates(`h2s, ${precision}`, await timeBatch(["--actor", "fast", "--device", "cpu", "--precision", precision], documents));
    rates(`ONNX Runtime, ${precision}`, await timePeer(ort, await download(file), documents, threads));
  }
}

if (options.only.includes("chromium")) {
  table("In Chromium, tokens a second");
  rates("h2s", (await timeWorker("fast", documents)).final);
  for (const [precision, file] of Object.entries(PEER_MODELS)) {
    await download(file);
    rates(`ONNX Runtime, ${precision}`, await timePeerInChromium(file, documents, 1));
    rates(`ONNX Runtime, ${precision}, isolated page`, await timePeerInChromium(file, documents, threads));
  }
}

if (options.only.includes("pipeline")) {
  table("Default pipeline on a new document, seconds");
  seconds("Command line, start to exit", timeCommand(["--device", "cpu"], documents));
  const { first, final } = await timeWorker("accurate", documents);
  seconds("Page, first highlights", first);
  seconds("Page, final result", final);
}

for (const [name, measure] of Object.entries({ reader: measureReader, server: measureServer })) {
  if (!options.only.includes(name)) continue;
  console.log(`\n| The ${name} | |\n|---|--:|`);
  for await (const cells of measure()) row(cells);
}
