// One walk gives both an element's visible text and the way back from it to the page's nodes.

const UNREAD = "script, style, noscript, template, textarea, select, svg, canvas, iframe, object, nav, rt, " +
  "[aria-hidden=true], [data-h2s-skip], h2s-highlight";
const INLINE = /^(inline|contents|ruby|math)/;
/** What may part two pieces of text, from the weakest up. */
const BREAKS = ["", " ", " | ", "\n", "\n\n"];

export class ElementText {
  /** With Markdown's marks for headings, lists and tables. */
  text = "";
  /** @type {{ node: Text, start: number, end: number }[]} */
  #pieces = [];
  #break = 0;
  #marks = "";

  /** @param {Element} root */
  constructor(root) {
    this.#element(root, false);
  }

  /**
   * One for each run of nodes, so that what was skipped between them is not covered.
   * @param {{ start: number, end: number }} span
   * @returns {Range[]}
   */
  ranges({ start, end }) {
    const touched = this.#pieces.filter((piece) => piece.start < end && start < piece.end);
    return touched.map((piece) => {
      const range = new Range();
      range.setStart(piece.node, Math.min(Math.max(start - piece.start, 0), piece.node.length));
      range.setEnd(piece.node, Math.min(end - piece.start, piece.node.length));
      return range;
    });
  }

  /** @param {string} gap */
  #part(gap) {
    this.#break = Math.max(this.#break, BREAKS.indexOf(gap));
  }

  /** @param {Element} element @param {boolean} isInRow A table's row is one line, whatever it holds. */
  #element(element, isInRow) {
    const { display, visibility, whiteSpace, contentVisibility } = getComputedStyle(element);
    if (display === "none" || contentVisibility === "hidden") return;
    const name = element.localName;
    const isRow = name === "tr" && element.childElementCount > 1 && !element.querySelector("table, h1, h2, h3");
    const isCell = isInRow && (name === "td" || name === "th");
    const isInline = name !== "br" && INLINE.test(display);
    const isLine = isRow || name === "li" || name === "br";
    const gap = isCell ? " | " : isInline ? "" : isInRow ? " " : isLine ? "\n" : "\n\n";
    const marks = isInRow ? "" : isRow ? "| " : name === "li" ? "- " : /^h[1-6]$/.test(name) ? "# " : "";
    this.#part(gap);
    this.#marks = marks || this.#marks;
    const isFolded = name === "details" && !element.hasAttribute("open");
    for (const node of element.childNodes) {
      if (isFolded && node.nodeName !== "SUMMARY") continue;
      if (node instanceof Element && !node.matches(UNREAD)) this.#element(node, isInRow || isRow);
      else if (node instanceof Text && visibility === "visible") this.#add(node, !isInRow && /pre|break/.test(whiteSpace));
    }
    if (marks) this.#marks = "";
    this.#part(gap);
  }

  /** @param {Text} node @param {boolean} keepsLines */
  #add(node, keepsLines) {
    if ((this.#break > 0 || !this.text) && !node.data.trim()) return;
    if (this.text) this.text += BREAKS[this.#break];
    this.text += this.#marks;
    [this.#break, this.#marks] = [0, ""];
    this.#pieces.push({ node, start: this.text.length, end: this.text.length + node.length });
    this.text += keepsLines ? node.data : node.data.replace(/[\n\r\t\f]/g, " ");
  }
}
