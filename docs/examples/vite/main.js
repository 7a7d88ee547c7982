import { createHighlighter } from "h2s";

const highlighter = await createHighlighter({ packs: "/" });
const rules = await highlighter.index(document.querySelector("p"));
const { spans } = await rules.ask("Can I keep a dog?");
document.querySelector("output").textContent = spans.map((span) => span.text).join(" ");
