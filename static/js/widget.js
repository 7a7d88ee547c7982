// <h2s-highlight for="#article">: an ask box. The rest loads when it is first used.

const STYLE = `
:host { display: block; position: relative; color: var(--h2s-text, inherit); background: var(--h2s-background, none); font: var(--h2s-font, inherit); }
:host([hidden]), [hidden] { display: none !important; }
form, .steps { display: flex; flex-wrap: wrap; gap: 0.4em; align-items: center; }
input, button { box-sizing: border-box; min-height: 2.25em; padding: 0 0.75em; border: 1px solid; border-radius: var(--h2s-radius, 0.4em); background: none; color: inherit; font: inherit; }
input { flex: 1 1 12em; min-width: 0; }
button { cursor: pointer; }
[part="ask"] { border-color: var(--h2s-accent, #1f4fb8); background: var(--h2s-accent, #1f4fb8); color: var(--h2s-on-accent, #fff); }
a { padding: 0.4em; color: inherit; }
p { min-height: 1.4em; margin: 0.3em 0; font-size: 0.875em; }
.unseen { position: absolute; width: 1px; height: 1px; overflow: hidden; clip-path: inset(50%); }`;

/**
 * Without markup, which a page's Trusted Types policy could refuse.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Record<string, string>} attributes @param {(Node | string)[]} children
 */
function make(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

export class HighlightElement extends HTMLElement {
  static observedAttributes = ["placeholder", "label", "for"];
  #input = make("input", { part: "input", type: "search", autocomplete: "off" });
  #status = make("span", {});
  #quote = make("span", { class: "unseen" });
  #link = make("a", { part: "link", rel: "noopener" }, "Link");
  #steps = make("span", { class: "steps", hidden: "" });
  #root = this.attachShadow({ mode: "open", delegatesFocus: true });
  /** @type {Promise<import("./widget-search.js").Search> | undefined} */
  #search;

  constructor() {
    super();
    for (const [part, arrow, by] of /** @type {const} */ ([["previous", "↑", -1], ["next", "↓", 1]])) {
      const button = make("button", { part, type: "button", "aria-label": `${by > 0 ? "Next" : "Previous"} passage` }, arrow);
      button.onclick = () => this.step(by);
      this.#steps.append(button);
    }
    this.#steps.append(this.#link);
    const form = make("form", { part: "form" }, this.#input, make("button", { part: "ask" }, "Ask"), this.#steps);
    form.onsubmit = (event) => {
      event.preventDefault();
      this.ask(this.#input.value).catch(() => "It has been shown.");
    };
    this.#input.oninput = () => (this.#input.value ? this.#load().then((search) => search.prepare(), () => {}) : this.clear());
    this.#input.onkeydown = (event) => {
      const by = { ArrowDown: 1, ArrowUp: -1 }[event.key];
      if (by) this.step(by);
      else if (event.key === "Escape") this.clear();
      else return;
      event.preventDefault();
    };
    const sheet = new CSSStyleSheet();
    sheet.replaceSync(STYLE);
    this.#root.adoptedStyleSheets = [sheet];
    this.#root.append(form, make("p", { part: "status", role: "status" }, this.#status, this.#quote));
    this.#label();
  }

  /** @param {string} name */
  attributeChangedCallback(name) {
    if (name === "for") this.#search?.then((search) => search.close());
    this.#label();
  }

  disconnectedCallback() {
    this.#search?.then((search) => search.close());
  }

  /**
   * Cancels the last question, which then resolves to nothing.
   * @param {string} question
   * @returns {Promise<import("./highlighter.js").Result | undefined>}
   */
  async ask(question) {
    this.#input.value = question;
    return (await this.#load()).ask(question);
  }

  /** @param {number} by 1 for the next passage, -1 for the one before. */
  step(by) {
    this.#search?.then((search) => search.step(by));
  }

  clear() {
    this.#input.value = "";
    this.#search?.then((search) => search.clear());
  }

  #label() {
    this.#input.placeholder = this.getAttribute("placeholder") ?? "Ask this page";
    this.#input.ariaLabel = this.getAttribute("label") ?? this.#input.placeholder;
  }

  #load() {
    /** @type {import("./widget-search.js").Show} */
    const show = (status, current) => {
      this.#status.textContent = status;
      this.#quote.textContent = current ? ` ${current.text}` : "";
      this.#steps.hidden = !current;
      this.#link.href = current?.link ?? "";
    };
    this.#search ??= import("./widget-search.js").then(({ Search }) => new Search(this, this.#root, show));
    this.#search.catch(() => show("Error: the rest of the widget did not load; reload the page."));
    return this.#search;
  }
}

if (!customElements.get("h2s-highlight")) customElements.define("h2s-highlight", HighlightElement);
