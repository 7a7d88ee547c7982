import { createHighlighter } from "h2s";

const highlighter = await createHighlighter();
const rules = await highlighter.index("Rent is due on the first of the month. Cats and dogs are welcome.");
const { spans } = await rules.ask("When is the rent due?");
console.log(spans.map((span) => span.text).join("\n"));
highlighter.dispose();
