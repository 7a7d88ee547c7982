// One widget's question: asks it, shows what was found, and keeps that true as the page changes.
import { ElementText } from "./element-text.js";
import { release, share } from "./widget-engine.js";
import { linkTo, Painter, reveal } from "./widget-paint.js";

/**
 * @typedef {import("./highlighter.js").Result} Result
 * @typedef {(status: string, current?: { text: string, link: string }) => void} Show
 */

const SETTLE_MILLISECONDS = 300;
const CHANGES = { subtree: true, childList: true, characterData: true, attributeFilter: ["class", "style", "hidden", "open", "id"] };

export class Search {
  #element;
  #show;
  #painter = new Painter();
  #observer = new MutationObserver((changes) => this.#notice(changes));
  /** @type {Promise<import("./highlighter.js").IndexedText> | undefined} */
  #indexed;
  #indexedText = "";
  /** @type {{ question: string, stop: AbortController, target?: Element, content?: ElementText, result?: Result } | undefined} */
  #asked;
  #current = 0;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #timer;

  /** @param {HTMLElement} element @param {ShadowRoot} root @param {Show} show */
  constructor(element, root, show) {
    this.#element = element;
    this.root = root;
    this.#show = show;
  }

  /** Loads the models and indexes the text while the reader types. Asking reports any error. */
  async prepare() {
    if (!this.#indexed) await (async () => this.#index(new ElementText(this.#target()).text))().catch(() => {});
  }

  /** @param {string} question @param {boolean} [isRefresh] Then the view stays where it is. */
  async ask(question, isRefresh = false) {
    this.#asked?.stop.abort();
    const stop = new AbortController();
    this.#asked = { question, stop };
    const asked = this.#asked;
    try {
      this.#painter.paint([]);
      this.#show("Searching…");
      this.#observer.observe(this.#element.getRootNode(), CHANGES);
      const content = new ElementText((asked.target = this.#target()));
      const budget = this.#element.getAttribute("budget");
      const result = await (await this.#index(content.text)).ask(question, {
        signal: stop.signal,
        all: this.#element.hasAttribute("all"),
        budget: budget === null ? undefined : Number(budget),
        onProgress: ({ spans }) => this.#painter.paint([["provisional", spans.flatMap((span) => content.ranges(span))]]),
      });
      stop.signal.throwIfAborted();
      Object.assign(asked, { content, result });
      const shown = this.#shown();
      this.#current = shown.reduce((best, span, nth) => (span.score > shown[best].score ? nth : best), 0);
      this.#present(!isRefresh);
      this.#emit("h2s-result", { question, ...result });
      return result;
    } catch (error) {
      if (stop.signal.aborted) return undefined;
      stop.abort();
      this.#painter.paint([]);
      this.#show(`Error: ${error instanceof Error ? error.message : error}.`);
      this.#emit("h2s-error", { question, error });
      throw error;
    }
  }

  /** @param {number} by */
  step(by) {
    const count = this.#shown().length;
    if (count === 0) return;
    this.#current = (this.#current + (by % count) + count) % count;
    this.#present(true);
  }

  clear() {
    this.#asked?.stop.abort();
    this.#asked = undefined;
    this.#observer.disconnect();
    this.#painter.paint([]);
    this.#show("");
  }

  close() {
    this.clear();
    this.#dropIndex();
    release(this);
  }

  /** @param {import("./highlighter.js").ModelStatus[]} models */
  onLoading(models) {
    const sum = (/** @type {number[]} */ sizes) => Math.round(sizes.reduce((a, b) => a + b) / 1e6);
    const received = sum(models.map((model) => (model.state === "loading" ? model.received : model.bytes)));
    const size = sum(models.map((model) => model.bytes));
    if (this.#isWaiting()) this.#show(received < size ? `Loading, ${received} of ${size} MB…` : "Searching…");
    this.#emit("h2s-loading", { models });
  }

  onLost() {
    this.#dropIndex();
    if (this.#asked && this.#isWaiting()) this.ask(this.#asked.question).catch(() => "It has been shown.");
  }

  #isWaiting() {
    return this.#asked && !this.#asked.result && !this.#asked.stop.signal.aborted;
  }

  #target() {
    const selector = this.#element.getAttribute("for");
    const root = /** @type {Document} */ (this.#element.getRootNode());
    const target = selector ? root.querySelector(selector) : (document.querySelector("main") ?? document.body);
    if (!target) throw new Error(`no element matches ${selector}`);
    return target;
  }

  /** @param {string} text */
  #index(text) {
    if (text !== this.#indexedText) this.#dropIndex();
    if (!this.#indexed) {
      const [tier, device, packs] = ["tier", "device", "packs"].map((name) => this.#element.getAttribute(name) ?? undefined);
      const options = /** @type {import("./highlighter.js").Options} */ ({ tier, device, packs });
      const indexed = share(this, options).then((highlighter) => highlighter.index(text));
      indexed.catch(() => this.#indexed === indexed && (this.#indexed = undefined));
      [this.#indexed, this.#indexedText] = [indexed, text];
    }
    return this.#indexed;
  }

  #dropIndex() {
    this.#indexed?.then((indexed) => indexed.dispose(), () => {});
    this.#indexed = undefined;
  }

  #shown() {
    const result = this.#asked?.result;
    return result ? [...result.spans, ...result.closest] : [];
  }

  /** @param {boolean} isMove */
  #present(isMove) {
    const { content, result } = this.#asked ?? {};
    if (!content || !result) return;
    const [shown, isFound] = [this.#shown(), result.spans.length > 0];
    const span = shown[this.#current];
    const current = span ? content.ranges(span) : [];
    this.#painter.paint([[isFound ? "evidence" : "guess", shown.flatMap((one) => content.ranges(one))], ["current", isFound ? current : []]]);
    const place = `${this.#current + 1} of ${shown.length}.`;
    const verdict = isFound ? `Passage ${place}` : `No evidence found. Closest guess ${place}`;
    this.#show([verdict, ...result.notices].join(" "), span && { text: span.text, link: linkTo(span.text) });
    if (isMove && current[0]) reveal(current[0]);
    if (isMove && span) this.#emit("h2s-move", { span, index: this.#current });
  }

  /** @param {MutationRecord[]} changes */
  #notice(changes) {
    const target = this.#asked?.target;
    const matters = (/** @type {MutationRecord} */ change) => target?.contains(change.target) || change.target.contains(target ?? null);
    if (!target?.isConnected || changes.some(matters)) this.#timer ??= setTimeout(() => this.#refresh(), SETTLE_MILLISECONDS);
  }

  #refresh() {
    // A question under way is left to finish, or a page that never rests would get no answer.
    this.#timer = this.#isWaiting() ? setTimeout(() => this.#refresh(), SETTLE_MILLISECONDS) : undefined;
    const asked = this.#asked;
    if (this.#timer || !asked) return;
    const content = asked.target?.isConnected ? new ElementText(asked.target) : undefined;
    if (content && content.text === this.#indexedText) {
      asked.content = content;
      this.#present(false);
    } else {
      this.ask(asked.question, true).catch(() => "It has been shown.");
    }
  }

  /** @param {string} name @param {object} detail */
  #emit(name, detail) {
    this.#element.dispatchEvent(new CustomEvent(name, { detail, bubbles: true, composed: true }));
  }
}
