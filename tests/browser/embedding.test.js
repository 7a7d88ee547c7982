// The npm package, installed outside the checkout: the library, the widget, and the docs' examples.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { after, before, test } from "node:test";
import { pathToFileURL } from "node:url";
import { gzipSync } from "node:zlib";
import { chromium } from "playwright-core";
import * as vite from "vite";
import { H2S, inRepository, launch, serve, serveNatively } from "./harness.js";
import { assertAccessible, DOG, LEASE, PETS } from "./reader.js";

const WHEN = "When is the rent due?";
const DUE = "Rent is due on the first of the month.";
const APP = mkdtempSync(`${tmpdir()}/h2s-`);
const PACKAGE = `${APP}/node_modules/h2s`;
const run = (program, ...options) => execFileSync(program, options, { cwd: APP, encoding: "utf8" });
let browser;

before(async () => {
  const { version } = JSON.parse(readFileSync(inRepository("static/js/package.json")));
  writeFileSync(`${APP}/package.json`, '{ "type": "module" }');
  run("npm", "install", "--offline", "--no-audit", "--no-fund", inRepository(`target/h2s-${version}.tgz`));
  cpSync(inRepository("docs/examples"), APP, { recursive: true });
  cpSync(`${APP}/vite`, APP, { recursive: true });
  browser = await launch({ webgpu: false });
});

after(async () => {
  await browser.close();
  rmSync(APP, { recursive: true });
});

async function visit(t, url, context = browser) {
  const [page, faults] = [await context.newPage(), []];
  page.on("pageerror", (error) => faults.push(error));
  page.on("console", (message) => /Content Security|Trusted/.test(message.text()) && faults.push(message.text()));
  t.after(async () => {
    await page.close();
    assert.deepEqual(faults, []);
  });
  page.setDefaultTimeout(Number(process.env.PATIENCE ?? 120_000));
  await page.goto(url);
  return page;
}

const painted = (page, look = "evidence") => page.evaluate((look) => [...(CSS.highlights.get(`h2s-${look}`) ?? [])].join(""), look);
const untilPainted = (page, text) => page.waitForFunction((text) => [...(CSS.highlights.get("h2s-evidence") ?? [])].join("") === text, text);

async function ask(page, question, nth = 0) {
  await page.getByRole("searchbox").nth(nth).fill(question);
  await page.keyboard.press("Enter");
}

test("works in Node, with its types, and can be cancelled", async () => {
  assert.equal(run("node", "node.mjs").trim(), DUE);
  writeFileSync(`${APP}/typed.ts`, `${readFileSync(`${APP}/node.mjs`)}\n// @ts-expect-error\nspans[0].start.length;`);
  run(inRepository("tests/node_modules/.bin/tsc"), "--noEmit", "--strict", "--module", "nodenext", "--target", "es2023", "typed.ts");

  const { createHighlighter } = await import(pathToFileURL(`${PACKAGE}/node.js`));
  await assert.rejects(createHighlighter({ packs: `${APP}/none` }), /list of models/);
  const highlighter = await createHighlighter({ tier: "small" });
  try {
    await assert.rejects(highlighter.index(" "), /document is empty/);
    const [long, lease] = await Promise.all([LEASE.repeat(500), LEASE].map((text) => highlighter.index(text)));
    const stop = new AbortController();
    await assert.rejects(long.ask(DOG, { signal: stop.signal, onProgress: () => stop.abort() }), { name: "AbortError" });
    await assert.rejects(lease.ask(DOG, { budget: 2 }), /budget must be/);
    assert.ok((await lease.prompt(DOG, { marker: "bold" })).includes(`<b>${PETS}</b>`));
    lease.dispose();
    await assert.rejects(lease.ask(DOG), /disposed/);
  } finally {
    highlighter.dispose();
  }
});

test("works under Vite, built and in development", async (t) => {
  const config = { root: APP, logLevel: "error", server: { host: "127.0.0.1" } };
  await vite.build(config);
  const [built, development] = [await serve({ "/": `${APP}/dist` }), await (await vite.createServer(config)).listen()];
  t.after(() => Promise.all([built.close(), development.close()]));
  for (const url of [built.origin, development.resolvedUrls.local[0]]) {
    await (await visit(t, url)).locator("output", { hasText: DUE }).waitFor();
  }
});

test("gives the same spans as the command line and HTTP, in its own units", async (t) => {
  const text = `Zoë 👩‍👩‍👧 e\u0301 東京で会いましょう。\n\n𝒜 ${LEASE.replace("Cats and", "Cats 🐈 and")}`;
  const packs = inRepository("target/site/packs");
  const [native, server] = [await serveNatively(["--packs", packs]), await serve({ "/h2s/": PACKAGE, "/packs/": packs, "/": APP })];
  t.after(() => [native, server].forEach((one) => one.close()));
  writeFileSync(`${APP}/text.md`, text);
  const { spans } = JSON.parse(run(H2S, "highlight", "text.md", "-q", DOG, "--packs", packs, "--device", "cpu", "--format", "json"));
  assert.deepEqual(JSON.parse(run("env", `H2S_URL=${native.origin}`, "sh", "curl.sh", "text.md", DOG)).spans, spans);

  const page = await visit(t, `${server.origin}/page.html`);
  await ask(page, WHEN);
  await untilPainted(page, DUE);
  const found = await page.evaluate(async ({ text, question }) => {
    const [widget, rules] = [document.createElement("h2s-highlight"), document.createElement("pre")];
    Object.entries({ for: "pre", tier: "large", packs: "/packs" }).forEach((pair) => widget.setAttribute(...pair));
    rules.textContent = text;
    document.body.replaceChildren(widget, rules);
    const inWidget = (await widget.ask(question)).spans;
    const highlighter = await (await import("/h2s/h2s.js")).createHighlighter({ tier: "large", packs: "/packs" });
    return [inWidget, (await (await highlighter.index(text)).ask(question)).spans];
  }, { text, question: DOG });
  const units = (codePoints) => [...text].slice(0, codePoints).join("").length;
  const expected = spans.map(({ start, end, text }) => [units(start), units(end), text]);
  assert.match(spans[0].text, /🐈/);
  found.forEach((spans) => assert.deepEqual(spans.map(({ start, end, text }) => [start, end, text]), expected));
  assert.equal(await painted(page), spans.map((span) => span.text).join(""));
});

test("the widget works from another origin under a strict policy, and never touches the DOM", async (t) => {
  assert.ok(gzipSync(readFileSync(`${PACKAGE}/widget.js`)).length <= 10_000);
  const fetched = [];
  const cdn = await serve({ "/": PACKAGE }, (request, response) => {
    if (!request.headers["if-none-match"]) fetched.push(request.url);
    response.setHeader("access-control-allow-origin", "*");
  });
  const policy = `default-src 'none'; script-src ${cdn.origin}; frame-src ${cdn.origin}; require-trusted-types-for 'script'`;
  const html = `<!doctype html><html lang=en><meta charset=utf-8><title>Rules</title><script type=module src="${cdn.origin}/widget.js"></script>
    <h2s-highlight for=#day label=Day></h2s-highlight><h2s-highlight for=#rent label=Rent></h2s-highlight>
    <div id=day><p hidden>Rent is due weekly.<p>Bins go out on Monday. <b>Rent</b> is <span hidden>not </span>due on the <a href=#>fi</a>rst of the month.</div>
    <div id=rent><p>Bins go out on Monday. The rent is 900 euros.</div>`;
  const host = await serve({}, (_, response) => Boolean(response.writeHead(200, { "content-security-policy": policy }).end(html)));
  t.after(() => [cdn, host].forEach((one) => one.close()));
  // Here the frame is refused storage, and only a profile on disk has an HTTP cache that holds a model.
  const context = await chromium.launchPersistentContext(`${APP}/profile`, { executablePath: process.env.CHROMIUM });
  const page = await visit(t, host.origin.replace("127.0.0.1", "localhost"), context);
  t.after(() => context.close());
  await page.getByRole("searchbox").first().waitFor();
  assert.deepEqual(fetched, ["/widget.js"]);
  const original = await page.content();

  await ask(page, WHEN);
  await untilPainted(page, DUE);
  await ask(page, "How much is the rent?", 1);
  await untilPainted(page, `${DUE}The rent is 900 euros.`);
  assert.equal(await page.content(), original);
  assert.deepEqual([page.frames().length, fetched.filter((url) => url.endsWith(".h2s")).length], [2, 2]);
  assert.match(await page.getByRole("link", { name: "Link" }).first().getAttribute("href"), /#:~:text=Rent%20is%20due%20on%20the%20first%20of%20the%20month\.$/);

  await page.evaluate(() => document.querySelector("h2s-highlight").remove());
  await page.evaluate(() => (document.querySelector("#rent p").textContent = "The rent is now 950 euros. Bins go out on Monday."));
  await untilPainted(page, "The rent is now 950 euros.");
  await ask(page, "Who won the 1998 World Cup?");
  await page.getByRole("status").filter({ hasText: "No evidence found" }).waitFor();
  assert.equal(await painted(page), "");
  assert.notEqual(await painted(page, "guess"), "");
  const status = await page.getByRole("status").innerText();
  await page.keyboard.press("ArrowDown");
  await page.getByText(status.includes("1 of") ? "guess 2 of 2" : "guess 1 of 2").waitFor();
  await page.keyboard.press("Escape");
  await page.waitForFunction(() => CSS.highlights.get("h2s-guess").size === 0);
  assert.equal(fetched.filter((url) => url.endsWith(".h2s")).length, 2);
});

test("the widget is accessible, and names a wrong selector", async (t) => {
  const server = await serve({ "/h2s/": PACKAGE, "/": APP });
  t.after(server.close);
  const page = await visit(t, `${server.origin}/page.html`);
  await ask(page, WHEN);
  await page.getByRole("status").filter({ hasText: `Passage 1 of 1. ${DUE}` }).waitFor();
  await assertAccessible(page, "widget");
  await page.screenshot({ path: inRepository("target/screenshots/widget.png") });
  await page.evaluate(() => document.querySelector("h2s-highlight").setAttribute("for", "#none"));
  await ask(page, WHEN);
  await page.getByText("no element matches #none").waitFor();
});
