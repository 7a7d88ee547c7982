// Paints ranges with the CSS Custom Highlight API, which leaves the page's DOM alone.

/** @typedef {"provisional" | "evidence" | "guess" | "current"} Look */

const LOOKS = {
  provisional: "background: var(--h2s-provisional, #fff4c2); color: var(--h2s-on-highlight, #1f2023)",
  evidence: "background: var(--h2s-evidence, #ffe168); color: var(--h2s-on-highlight, #1f2023)",
  guess: "text-decoration: underline dashed 2px",
  current: "background: var(--h2s-current, #ffb938); color: var(--h2s-on-highlight, #1f2023)",
};
const WORDS_IN_LINK = 5;

const sheet = new CSSStyleSheet();
// In a layer, so that any rule of the page's own wins.
sheet.replaceSync(`@layer h2s {${Object.entries(LOOKS).map(([look, style]) => `::highlight(h2s-${look}) {${style}}`).join("")}}`);

export class Painter {
  /** @type {[Highlight, Range][]} */
  #painted = [];

  /** Replaces what it painted before. @param {[Look, Range[]][]} marks */
  paint(marks) {
    for (const [highlight, range] of this.#painted.splice(0)) highlight.delete(range);
    for (const [look, ranges] of marks) {
      if (!CSS.highlights) throw new Error("this browser cannot paint highlights; it needs the CSS Custom Highlight API");
      const highlight = CSS.highlights.get(`h2s-${look}`) ?? new Highlight();
      highlight.priority = Number(look === "current");
      CSS.highlights.set(`h2s-${look}`, highlight);
      for (const range of ranges) this.#painted.push([highlight.add(range), range]);
      const root = /** @type {Document | ShadowRoot | undefined} */ (ranges[0]?.startContainer.getRootNode());
      if (root?.adoptedStyleSheets?.includes(sheet) === false) root.adoptedStyleSheets.push(sheet);
    }
  }
}

/** Centres a range, also within a long element or one that scrolls by itself. @param {Range} range */
export function reveal(range) {
  const parent = range.startContainer.parentElement;
  parent?.scrollIntoView({ block: "center", behavior: "instant" });
  for (let box = parent; box; box = box.parentElement) {
    const isPage = box === document.scrollingElement;
    const { top, height } = isPage ? { top: 0, height: innerHeight } : box.getBoundingClientRect();
    box.scrollBy({ top: range.getBoundingClientRect().top - top - height / 2, behavior: "instant" });
  }
}

/** This page's address with a text fragment, which browsers scroll to and mark. @param {string} quote */
export function linkTo(quote) {
  const encode = (/** @type {string[]} */ words) => encodeURIComponent(words.join(" ").toWellFormed()).replaceAll("-", "%2D");
  // A term cannot cross from one cell into the next.
  const cells = quote.split("|").map((cell) => cell.trim().split(/\s+/)).filter(([word]) => word);
  const [first = [], last = []] = [cells[0], cells.at(-1)];
  const isShort = cells.length < 2 && first.length <= 2 * WORDS_IN_LINK;
  const terms = isShort ? [first] : [first.slice(0, WORDS_IN_LINK), last.slice(-WORDS_IN_LINK)];
  return `${location.href.split("#")[0]}#:~:text=${terms.map(encode).join(",")}`;
}
