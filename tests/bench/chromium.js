// Times the site's worker, and the peer, each in a Chromium of its own.
import { inRepository, launch, serve } from "../browser/harness.js";
import { QUESTION } from "./inputs.js";

/** @typedef {import("./inputs.js").Input} Input */

/**
 * @template T
 * @param {boolean} isIsolated Whether the page may share memory between threads.
 * @param {(page: import("playwright-core").Page) => Promise<T>} measure
 */
async function inEmptyPage(isIsolated, measure) {
  const folders = { "/bench/": inRepository("tests/bench"), "/peer/": inRepository("target/peer"), "/": inRepository("target/site") };
  const server = await serve(folders, (request, response) => {
    if (isIsolated) {
      response.setHeader("Cross-Origin-Opener-Policy", "same-origin");
      response.setHeader("Cross-Origin-Embedder-Policy", "require-corp");
    }
    return request.url === "/empty" && Boolean(response.setHeader("Content-Type", "text/html").end());
  });
  const browser = await launch({ webgpu: false });
  try {
    const page = await browser.newPage();
    await page.goto(`${server.origin}/empty`);
    return await measure(page);
  } finally {
    await browser.close();
    server.close();
  }
}

/** @param {string} file @param {Input[]} inputs @param {number} threads @returns {Promise<number[][]>} */
export function timePeerInChromium(file, inputs, threads) {
  const modules = ["/bench/node_modules/onnxruntime-web/dist/ort.wasm.min.mjs", "/bench/peer.js"];
  return inEmptyPage(threads > 1, (page) =>
    page.evaluate(
      async ({ modules, file, inputs, threads }) => {
        const [ort, { timePeer }] = await Promise.all(modules.map((module) => import(module)));
        return timePeer(ort, `/peer/${file}`, inputs, threads);
      },
      { modules, file, inputs, threads },
    ),
  );
}

/**
 * From handing the worker a new document to its first provisional highlights, and to its answer.
 * @param {"fast" | "accurate"} last The last model to load. @param {Input[]} inputs
 */
export function timeWorker(last, inputs) {
  return inEmptyPage(false, (page) =>
    page.evaluate(
      async ({ last, inputs, question }) => {
        const worker = new Worker("/worker.js", { name: "engine", type: "module" });
        /** @param {(event: any) => unknown} isAwaited @returns {Promise<number>} */
        const until = (isAwaited) =>
          new Promise((resolve, reject) => {
            worker.onmessage = ({ data }) => {
              if (data.end?.[1]) reject(new Error(data.end[1]));
              else if (isAwaited(data.item?.[1] ?? {})) resolve(performance.now());
            };
          });
        let calls = 0;
        const call = (/** @type {object} */ request) => (worker.postMessage({ start: [++calls, request] }), calls);
        const ask = async (/** @type {string} */ text) => {
          const start = performance.now();
          worker.postMessage({ cancel: calls - 1 });
          call({ find: { document: call({ open: { extract: { text } } }), question, options: {} } });
          const first = (await until((event) => event.progress)) - start;
          return { first, final: (await until((event) => event.result?.is_final)) - start };
        };
        await until(() => true);
        call({ start: { device: "cpu", last, packs: `${location.origin}/packs/` } });
        for (let warmUp = 0; warmUp < 2; warmUp++) await ask(inputs[0].text.repeat(3));
        const times = [];
        for (const { text, repeats } of inputs) {
          const repeated = [];
          while (repeated.length < Math.min(repeats, last === "fast" ? Infinity : 3)) repeated.push(await ask(text));
          times.push(repeated);
        }
        return { first: times.map((all) => all.map(({ first }) => first)), final: times.map((all) => all.map(({ final }) => final)) };
      },
      { last, inputs, question: QUESTION },
    ),
  );
}
