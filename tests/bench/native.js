// Times the command line.
import { execFileSync, spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { H2S } from "../browser/harness.js";
import { QUESTION } from "./inputs.js";

/**
 * The time between a batch's lines. Each is a new document, so each is tokenized and read.
 * @param {string[]} options @param {import("./inputs.js").Input[]} inputs @returns {Promise<number[][]>}
 */
export async function timeBatch(options, inputs) {
  const warmUps = Array(3).fill(inputs[0].text);
  const texts = [...warmUps, ...inputs.flatMap(({ text, repeats }) => Array(repeats).fill(text))];
  const child = spawn(H2S, ["highlight", "--batch", "-", ...options], { stdio: ["pipe", "pipe", "inherit"] });
  child.stdin.end(texts.map((text, nth) => JSON.stringify({ question: QUESTION, document: text + " ".repeat(nth) })).join("\n"));
  /** @type {number[]} */
  const arrivals = [];
  const lines = createInterface({ input: child.stdout }).on("line", () => arrivals.push(performance.now()));
  await new Promise((resolve) => lines.on("close", resolve));
  if (arrivals.length !== texts.length) throw new Error("h2s-native did not answer every line");
  const times = arrivals.map((arrival, nth) => arrival - arrivals[nth - 1]).slice(warmUps.length);
  return inputs.map(({ repeats }) => times.splice(0, repeats));
}

/**
 * A whole command, from start to exit.
 * @param {string[]} options @param {import("./inputs.js").Input[]} inputs @returns {number[][]}
 */
export function timeCommand(options, inputs) {
  const time = (/** @type {string} */ text) => {
    const start = performance.now();
    execFileSync(H2S, ["highlight", "-", "-q", QUESTION, ...options], { input: text });
    return performance.now() - start;
  };
  return inputs.map(({ text, repeats }) => Array(Math.min(repeats, 3)).fill(text).map(time));
}
