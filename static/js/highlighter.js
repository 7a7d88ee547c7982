// The library's classes. The work is the engine's: web/src/engine/protocol.rs has what it can be asked.
import { Connection } from "./connection.js";
import { ElementText } from "./element-text.js";

/**
 * @typedef {object} Span
 * @property {number} start In UTF-16 units of the document's `text`, as `end` is.
 * @property {number} end
 * @property {number} score From 0 to 1.
 * @property {string} text
 * @property {string | null} heading The nearest one above.
 */
/**
 * @typedef {object} Result
 * @property {Span[]} spans The evidence, in order and never overlapping.
 * @property {Span[]} closest When there is none, up to three best guesses.
 * @property {number} leftOut Weaker matches that are not in `spans`.
 * @property {string[]} notices What a reader must be told.
 * @property {string} device
 * @property {string | null} prompt With `mode`, `marker` or `instruction`.
 */
/**
 * @typedef {object} Progress
 * @property {"scanning" | "indexing" | "deciding" | "loading"} stage
 * @property {number} done How much of that stage, from 0 to 1.
 * @property {Span[]} spans The evidence so far, which the result may replace.
 */
/**
 * @typedef {object} AskOptions
 * @property {AbortSignal} [signal]
 * @property {(progress: Progress) => void} [onProgress]
 * @property {boolean} [all] Every match, with no budget.
 * @property {number} [budget] The largest share of the tokens to mark.
 * @property {"emphasis" | "recap" | "prune"} [mode] How a prompt presents the evidence.
 * @property {"default" | "markdown" | "brackets" | "braces" | "chevrons" | "bold" | "important"} [marker]
 * @property {string} [instruction] A prompt's last line.
 */
/**
 * @typedef {object} ModelStatus
 * @property {"fast" | "embedder" | "accurate"} role
 * @property {"loading" | "ready" | "failed"} state
 * @property {number} bytes
 * @property {number} received
 * @property {string | null} error
 */
/**
 * @typedef {object} Options
 * @property {"small" | "medium" | "large"} [tier] One, two or three models. The default is medium.
 * @property {"auto" | "gpu" | "cpu"} [device]
 * @property {string | URL} [packs] The folder that `h2s-native pack` wrote. By default, the one beside this file.
 * @property {(models: ModelStatus[]) => void} [onLoading]
 * @property {ParentNode} [container] Where the engine's hidden frame goes, if it is from another origin.
 */

const LAST_MODEL = { small: "fast", medium: "embedder", large: "accurate" };

export class Highlighter {
  #connection;
  /** @type {string[]} */
  #failures = [];
  /** @type {Promise<void>} */
  #ready;

  /**
   * Use `createHighlighter` instead.
   * @param {import("./connection.js").Connect} connect
   * @param {Options & { packs: URL }} options
   */
  constructor(connect, { tier = "medium", device = "auto", packs, onLoading }) {
    if (!Object.hasOwn(LAST_MODEL, tier)) throw new TypeError("the tier must be small, medium or large");
    this.#connection = new Connection(connect);
    const start = { device, last: LAST_MODEL[tier], packs: packs.href.replace(/\/?$/, "/") };
    this.#ready = new Promise((resolve, reject) => {
      const hear = (/** @type {{ models: ModelStatus[] }} */ { models }) => {
        if (models[0].state === "ready") resolve();
        this.#failures = models.flatMap(({ error }) => (error ? [`Results may be worse: ${error}.`] : []));
        // An error in the caller's function must not stop the loading.
        queueMicrotask(() => onLoading?.(models));
      };
      this.#connection.call({ start }, hear).ended.catch(reject);
    });
  }

  /** Waits for the first model. If that fails, nothing is left running. */
  async whenReady() {
    await this.#ready.catch((error) => {
      this.dispose();
      throw error;
    });
    return this;
  }

  /**
   * Keeps a text, or an element's visible text as it is now, ready for questions.
   * @param {string | Element} source
   * @returns {Promise<IndexedText>}
   */
  index(source) {
    return new Promise((resolve, reject) => {
      if (typeof source !== "string" && source?.nodeType !== 1) throw new TypeError("index a string or an element");
      const closing = new AbortController();
      const content = typeof source === "string" ? source : new ElementText(source);
      const open = { extract: { text: typeof content === "string" ? content : content.text } };
      const opened = () => resolve(new IndexedText(this.#connection, id, content, closing, () => this.#failures));
      const { id, ended } = this.#connection.call({ open }, opened, closing.signal);
      ended.catch(reject);
    });
  }

  /** Stops the engine and frees its memory. Questions under way fail. */
  dispose() {
    this.#connection.close(new Error("the highlighter was disposed of"));
  }
}

export class IndexedText {
  #connection;
  #id;
  #content;
  #closing;
  #failures;

  /**
   * Use `Highlighter.index` instead.
   * @param {Connection} connection @param {number} id @param {string | ElementText} content
   * @param {AbortController} closing @param {() => string[]} failures
   */
  constructor(connection, id, content, closing, failures) {
    this.#connection = connection;
    this.#id = id;
    this.#content = content;
    this.#closing = closing;
    this.#failures = failures;
  }

  /** What offsets point into. */
  get text() {
    return typeof this.#content === "string" ? this.#content : this.#content.text;
  }

  /**
   * Finds the evidence, with every model of the tier.
   * @param {string} question @param {AskOptions} [options]
   * @returns {Promise<Result>}
   */
  async ask(question, { signal, onProgress, all = false, budget, mode, marker, instruction } = {}) {
    /** @type {any} */
    let last;
    const hear = (/** @type {any} */ { progress, result }) => {
      last = result ?? last;
      if (!result?.is_final) onProgress?.(progress ?? { stage: "loading", done: 0, spans: result.report.spans });
    };
    const find = { document: this.#id, question, options: { all, budget, mode, marker, instruction } };
    await this.#connection.call({ find }, hear, AbortSignal.any([this.#closing.signal, ...(signal ? [signal] : [])])).ended;
    const { spans, closest, left_out: leftOut, notices, device } = last.report;
    return { spans, closest, leftOut, notices: [...notices, ...this.#failures()], device, prompt: last.prompt };
  }

  /**
   * A prompt for an LLM that asks `question` of this text, with the evidence marked.
   * @param {string} question @param {AskOptions} [options]
   * @returns {Promise<string>}
   */
  async prompt(question, options = {}) {
    return (await this.ask(question, { ...options, mode: options.mode ?? "emphasis" })).prompt ?? "";
  }

  /**
   * Where a span is in the element that was indexed.
   * @param {{ start: number, end: number }} span
   * @returns {Range[]}
   */
  ranges(span) {
    if (typeof this.#content === "string") throw new TypeError("a string has no ranges");
    return this.#content.ranges(span);
  }

  /** Frees the index. Questions under way fail. */
  dispose() {
    this.#closing.abort(new Error("the text was disposed of"));
  }
}
