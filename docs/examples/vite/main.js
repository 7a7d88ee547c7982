import { createHighlighter } from "h2s";

const highlighter = await createHighlighter({ packs: "/" });
const rules = await highlighter.index(document.querySelector("p"));
const { spans } = await rules.ask("When is the rent due?");
document.querySelector("output").textContent = spans.map((span) => span.text).join(" ");
