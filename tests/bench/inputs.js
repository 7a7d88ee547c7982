// The benchmark's documents, and the peer's equivalent of each.
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { H2S, inRepository } from "../browser/harness.js";

export const QUESTION = "Who pays for the repair of the boiler?";
const WINDOW = 512;

/**
 * @typedef {object} Input
 * @property {string} text
 * @property {number} tokens The text's tokens, which every rate is counted in.
 * @property {number[]} windows The lengths of the fewest windows that hold it with the question.
 * @property {number} repeats
 */

/** @param {string} text @returns {number} */
function countTokens(text) {
  const args = ["highlight", "-", "-q", QUESTION, "--actor", "fast", "--device", "cpu", "--format", "json"];
  return JSON.parse(execFileSync(H2S, args, { input: text, encoding: "utf8", maxBuffer: 1 << 28 })).tokens;
}

/** Seeded paragraphs of the sample's words, in which no sentence repeats. */
export function generatedText() {
  const words = readFileSync(inRepository("static/samples/lease.md"), "utf8").match(/\b[a-z]+\b/g) ?? [];
  let state = 1;
  const below = (/** @type {number} */ bound) => (state = (state * 48271) % 0x7fffffff) % bound;
  const sentence = () => `The ${Array.from({ length: 8 + below(25) }, () => words[below(words.length)]).join(" ")}.`;
  return Array.from({ length: 2000 }, () => Array.from({ length: 2 + below(5) }, sentence).join(" ")).join("\n\n");
}

/** @param {number[]} sizes In tokens. @param {string} [file] A text to cut them from. @returns {Input[]} */
export function inputs(sizes, file) {
  const source = file ? readFileSync(file, "utf8") : generatedText();
  const overhead = countTokens(QUESTION) + 3;
  const room = WINDOW - overhead;
  return sizes.map((size) => {
    const wanted = size - overhead;
    let [length, text, tokens] = [wanted * 4, "", 0];
    for (let round = 0; round < 2 || tokens > wanted; round++) {
      text = source.slice(0, length);
      tokens = countTokens(text);
      length = Math.floor((text.length * (wanted - 1)) / tokens);
    }
    const window = (/** @type {unknown} */ _, /** @type {number} */ nth) => Math.min(room, tokens - nth * room) + overhead;
    const windows = Array.from({ length: Math.ceil(tokens / room) }, window);
    return { text, tokens, windows, repeats: size <= WINDOW ? 15 : size <= 16 * WINDOW ? 3 : 1 };
  });
}

/** @param {number[]} values */
export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];
