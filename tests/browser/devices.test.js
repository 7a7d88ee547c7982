// Where the reader runs: on a GPU, offline, on a plain network, and in Firefox.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import { H2S, inRepository, INSECURE_HOST, serve, serveNatively } from "./harness.js";
import { DOG, fixture, LEASE, PACKS, PETS, Reader } from "./reader.js";

const SITE = inRepository("target/site");
const SHORT = `Zoë's café 🙂 opens at nine. ${PETS} The flat has a balcony.`;

function scratch(t) {
  const folder = mkdtempSync(`${tmpdir()}/h2s-`);
  t.after(() => rmSync(folder, { recursive: true, maxRetries: 10 }));
  return folder;
}

/** How many records each of the browser's stores has. */
async function kept({ context }) {
  const [{ indexedDB: [{ stores }] }] = (await context.storageState({ indexedDB: true })).origins;
  return Object.fromEntries(stores.map(({ name, records }) => [name, records.length]));
}

test("runs on WebGPU, and goes on on the CPU when the GPU is lost", async (t) => {
  const reader = await Reader.open(t, { webgpu: true, query: "?device=gpu", models: 3 });
  await reader.read("short.txt", SHORT);
  await reader.ask(DOG);
  assert.match(await reader.settled(), /on gpu: /);
  assert.deepEqual(await reader.marked(), [PETS]);
  await reader.page.workers()[0].evaluate(() => {
    const create = GPUDevice.prototype.createCommandEncoder;
    GPUDevice.prototype.createCommandEncoder = function (...options) {
      this.destroy();
      return create.apply(this, options);
    };
  });
  await reader.ask("When does the café open?");
  assert.match(await reader.settled(), /on cpu/);
  assert.deepEqual(await reader.marked(), ["Zoë's café 🙂 opens at nine."]);
  await reader.shown("the CPU took over");
});

test("loads little at first, answers with the first model, and again when the next arrives", async (t) => {
  let release;
  const [held, fetched] = [new Promise((resolve) => (release = resolve)), new Set()];
  const intercept = (request) => (fetched.add(request.url.slice("/reader/".length)), request.url.includes("embedder") && held);
  const reader = await Reader.open(t, { models: 2, intercept, webgpu: true, device: { serviceWorkers: "block" } });
  await reader.shown(/Fast actor \d+ MB, ready/);
  const code = readdirSync(SITE).filter((name) => fetched.has(name) || name === "index.html");
  const bytes = code.reduce((sum, name) => sum + gzipSync(readFileSync(`${SITE}/${name}`)).length, 0);
  assert.ok(code.includes("engine_bg.wasm") && bytes <= 1.5e6 && PACKS[0].bytes <= 25e6, `${bytes} bytes in ${code}`);
  await reader.read("lease.md", LEASE);
  await reader.ask("How much is the deposit?");
  await reader.shown("will be refined");
  await reader.shown(/Embeddings 0 of \d+ MB/);
  assert.match((await reader.marked()).join(), /deposit of 2,300 euros/);
  release();
  assert.match(await reader.settled(), /on cpu/);
});

test("works with the server stopped, and forgets what it is told to", async (t) => {
  const reader = await Reader.open(t, { models: 2 });
  const { page } = reader;
  await reader.click(DOG);
  await reader.settled();
  await page.waitForFunction(() => navigator.serviceWorker.controller);
  const { installabilityErrors } = await (await reader.context.newCDPSession(page)).send("Page.getInstallabilityErrors");
  assert.deepEqual(installabilityErrors.filter(({ errorId }) => errorId !== "in-incognito"), []);
  while ((await kept(reader)).embeddings === 0) await page.waitForTimeout(200);
  reader.server.close();
  await page.reload();
  await reader.click(DOG);
  await reader.settled();
  assert.deepEqual(await reader.marked(), [PETS]);
  await reader.read(fixture("columns.pdf"));
  await reader.drawn();

  await reader.click("Open");
  await reader.click("Delete lease.md");
  await page.getByRole("button", { name: "Delete lease.md" }).waitFor({ state: "detached" });
  await reader.click("Settings");
  await page.getByLabel("Keep recent documents").uncheck();
  await reader.click("Close");
  await page.getByRole("heading", { name: "Recent" }).waitFor({ state: "hidden" });
  await reader.read("secret.txt", SHORT);
  await reader.ask(DOG);
  await reader.settled();
  assert.deepEqual(await kept(reader), { embeddings: 0, files: 0, recent: 0 });
});

test("resumes a broken download, also after a reload, and heals a damaged cache", async (t) => {
  const [pack, starts] = [readFileSync(`${SITE}/packs/${PACKS[0].file}`), []];
  let reach = 10e6;
  const intercept = (request, response) => {
    if (request.url.includes("embedder")) return Boolean(response.end("<html>Not here</html>"));
    if (!request.url.includes("fast")) return false;
    const start = Number(request.headers.range?.match(/\d+/) ?? 0);
    starts.push(start);
    if (reach === Infinity) return false;
    response.writeHead(start ? 206 : 200, { "content-length": pack.length - start });
    response.write(pack.subarray(start, reach), () => setTimeout(() => response.destroy(), 300));
    return true;
  };
  const reader = await Reader.open(t, { models: 2, intercept });
  await reader.shown("the fast model could not be loaded");
  assert.ok(starts.length > 1 && starts.at(-1) > 9e6, `${starts}`);
  [reach, starts.length] = [Infinity, 0];
  await reader.page.reload();
  await reader.shown("the embedder model could not be loaded: this is not an h2s pack");
  assert.deepEqual(starts, [8 << 20]);

  await reader.page.evaluate(async (file) => (await caches.open("h2s-packs")).put(`packs/${file}`, new Response("H2SPACK")), PACKS[0].file);
  for (let visit = 0; visit < 2; visit++) {
    await reader.page.reload();
    await reader.shown(/Fast actor \d+ MB, ready/);
  }
  assert.deepEqual(starts, [8 << 20, 0]);
  await reader.click(DOG);
  await reader.settled();
  assert.deepEqual(await reader.marked(), [PETS]);
});

test("runs from `serve` over plain HTTP, with the user's own actor too", async (t) => {
  const folder = scratch(t);
  const native = await serveNatively(["--site", SITE, "--allow-host", INSECURE_HOST], { HF_HOME: folder, H2S_CACHE: folder });
  const server = { ...native, origin: native.origin.replace("127.0.0.1", INSECURE_HOST), path: "/" };
  const reader = await Reader.open(t, { server, device: { viewport: { width: 390, height: 780 }, hasTouch: true, isMobile: true } });
  assert.equal(await reader.page.evaluate(() => isSecureContext), false);
  await reader.click(DOG);
  assert.match(await reader.settled(), /on cpu/);
  await reader.page.getByText("Copy or export").click();
  await reader.click("Copy quotes");
  assert.match(await reader.page.getByRole("textbox", { name: "Text to copy" }).inputValue(), /Cats and dogs/);
  await reader.click("Close");

  // One step on a wrong label makes an actor whose scores are its own.
  const line = (nth) => JSON.stringify({ question: DOG, document: `${SHORT} It is flat ${nth}.`, evidence: [[0, 27]] });
  const run = (...options) => execFileSync(H2S, options, { cwd: folder, input: [1, 2, 3, 4, 5, 6].map(line).join("\n"), stdio: "pipe" });
  run("train", "actor", "--labels", "--data", "-", "--steps", "6", "--out", "trained", "--device", "cpu");
  run("pack", "--actor", "trained", "--out", ".");
  const lease = inRepository("static/samples/lease.md");
  const scoreOf = (actor) => {
    const { spans, closest } = JSON.parse(run("highlight", lease, "-q", DOG, "--actor", actor, "--device", "cpu", "--format", "json"));
    return Math.max(...[...spans, ...closest].map(({ score }) => score));
  };
  const expected = scoreOf("trained");
  assert.ok(Math.abs(expected - scoreOf("fast")) > 0.1, "training changed too little to tell");
  await reader.page.getByLabel("Load an actor").setInputFiles(lease);
  await reader.shown("this is not an h2s pack");
  await reader.page.getByLabel("Load an actor").setInputFiles(`${folder}/actor.h2s`);
  await reader.page.waitForFunction((expected) => {
    return Math.abs(document.querySelector(".passages small")?.textContent.match(/\d\.\d\d/) - expected) < 0.04;
  }, expected);
});

test("opens a PDF and marks it in Firefox", async () => {
  // The page drives itself, so no automation protocol is needed.
  const drive = async (pdf) => {
    const until = async (find) => find() || (await new Promise((resolve) => setTimeout(resolve, 100)), until(find));
    const input = await until(() => document.querySelector("input[type=search]"));
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([Uint8Array.from(pdf)], "columns.pdf"));
    dispatchEvent(new DragEvent("drop", { dataTransfer }));
    await until(() => document.querySelector(".page canvas")?.width > 1000);
    input.value = "What is the fee for a night?";
    input.dispatchEvent(new Event("input"));
    input.form.requestSubmit();
    await until(() => document.querySelector(".page .evidence"));
    await fetch("/done", { method: "POST", body: document.querySelector(".passages").textContent });
  };
  const script = `<script type="module">(${drive})([${[...readFileSync(fixture("columns.pdf"))]}])</script>`;
  let finish;
  const done = new Promise((resolve) => (finish = resolve));
  const server = await serve({ "/": SITE }, async (request, response) => {
    if (request.url === "/done") finish((await request.toArray()).join(""));
    if (request.url.endsWith("packs.json")) return Boolean(response.end(JSON.stringify(PACKS.slice(0, 1))));
    return request.url === "/" && Boolean(response.setHeader("content-type", "text/html").end(readFileSync(`${SITE}/index.html`) + script));
  });
  const profile = mkdtempSync(`${tmpdir()}/h2s-`);
  const firefox = spawn(process.env.FIREFOX, ["--headless", "--no-remote", "--profile", profile, server.origin], { stdio: "ignore", timeout: 120_000 });
  const exited = once(firefox, "exit");
  const found = await Promise.race([done, exited.then(() => "Firefox stopped first")]);
  firefox.kill();
  await exited;
  server.close();
  rmSync(profile, { recursive: true, maxRetries: 10 });
  assert.match(found, /twenty euros.*page 1, Mooring/);
});
