// Opening files, asking, and taking the evidence away.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { H2S, inRepository, serve } from "./harness.js";
import { DOG, fixture, LEASE, PETS, PHONE, Reader } from "./reader.js";

const FEE = "What is the fee for a night?";

test("marks what the command line marks, and lets the reader explore it", async (t) => {
  const reader = await Reader.open(t, { models: 3 });
  const { page } = reader;
  await reader.shown(/Accurate actor \d+ MB, ready/);
  await reader.inspect("home");
  await reader.click(DOG);
  assert.match(await reader.settled(), /on cpu/);
  assert.deepEqual(await reader.marked(), [PETS]);
  const native = JSON.parse(execFileSync(H2S, ["highlight", "-", "-q", DOG, "--device", "cpu", "--format", "json"], { input: LEASE }));
  const score = Number((await page.locator("article mark").getAttribute("title")).replace("Score ", ""));
  assert.ok(Math.abs(score - native.spans[0].score) < 0.05, `${score} here, ${native.spans[0].score} natively`);

  const engine = page.workers()[0];
  await engine.evaluate(() => addEventListener("message", () => (self.wasCalled = true)));
  await page.getByLabel("Passages shown").fill("4");
  await reader.shown("1 of 4");
  await page.keyboard.press("Alt+ArrowUp");
  await reader.shown("4 of 4");
  await page.waitForFunction(() => Math.abs(document.querySelector("article .current").getBoundingClientRect().y - 400) < 350);
  assert.equal(await page.locator("article .evidence, article .guess").count(), 4);
  assert.equal(await page.locator(".strip i").count(), 4);
  assert.equal(await engine.evaluate(() => self.wasCalled), undefined);
  await page.keyboard.press("Alt+ArrowDown");
  await reader.inspect("text");
  await page.getByLabel("Heat map").check();
  await page.locator("article .heat", { hasText: "dogs" }).first().waitFor();
  await reader.inspect("heat");
  await page.getByLabel("Heat map").uncheck();

  await reader.ask("Who won the 1998 World Cup?");
  await reader.shown("No evidence found");
  assert.deepEqual(await reader.marked(), []);
  assert.equal(await page.locator("article .guess").count(), 3);
  await reader.click("Settings");
  await reader.inspect("settings");
});

test("reads each format, and keeps its structure", async (t) => {
  const reader = await Reader.open(t);
  for (const [name, parts] of [["tracked.docx", "h2, li, td"], ["book.epub", "h2, li"], ["page.html", "h2, li, td, pre"]]) {
    await reader.read(fixture(name));
    await reader.ask(FEE);
    await reader.settled();
    assert.match((await reader.marked()).join(), /The fee for each night is twenty euros/, name);
    for (const part of parts.split(", ")) await reader.page.locator(`article ${part}`).first().waitFor();
  }
  await reader.shown("<img src=x onerror=alert(1)>");
  await reader.read("<img src=x onerror=alert(2)>.md", "# <script>alert(3)</script>\n\nA **bold** [link](javascript:alert(4)).");
  await reader.shown("A bold link.");
  await reader.click("Open");
  await reader.shown("<img src=x onerror=alert(2)>.md");
  assert.equal(await reader.page.locator("main :is(img, script, a), header img").count(), 0);

  await reader.page.getByText("Paste text instead").click();
  await reader.page.getByLabel("Text", { exact: true }).fill("Der Mieter zahlt die Miete am ersten Tag des Monats. Haustiere sind nur mit Zustimmung des Vermieters erlaubt.");
  await reader.click("Use this text");
  await reader.shown("Der Mieter");
  await reader.ask("Who won the World Cup?");
  assert.match(await reader.settled(), /English-only/);
  const dataTransfer = await reader.page.evaluateHandle(() => {
    const transfer = new DataTransfer();
    transfer.items.add(new File(["It was dropped."], "dropped.md"));
    return transfer;
  });
  await reader.page.dispatchEvent("main", "drop", { dataTransfer });
  await reader.shown("It was dropped.");
});

test("draws a PDF with its highlights, exports them, and survives bad files", async (t) => {
  const reader = await Reader.open(t, { device: { permissions: ["clipboard-read", "clipboard-write"] } });
  const { page } = reader;
  await reader.read(fixture("columns.pdf"));
  await reader.ask(FEE);
  assert.match(await reader.settled(), /Page 3 had no text/);
  const patch = page.locator("[data-page='2'] .evidence");
  const [box, paper] = [await patch.first().boundingBox(), await page.locator("[data-page='2']").boundingBox()];
  const [x, y] = [(box.x - paper.x), (box.y + box.height - paper.y)].map((pixels) => (pixels * 612) / paper.width);
  assert.ok(Math.abs(x - 72) < 2 && Math.abs(y - 94) < 3, `the line at (72, 92) is marked at (${x}, ${y})`);
  await reader.drawn();
  await page.getByText("Copy or export").click();
  await reader.inspect("pdf");

  assert.match((await reader.download("Highlighted PDF")).toString("latin1"), /\/Subtype ?\/Highlight/);
  assert.equal(JSON.parse(await reader.download("JSON")).spans[0].page, 1);
  assert.match(`${await reader.download("Markdown")}`, /> — columns\.pdf, page 1, Mooring/);
  for (const [button, expected] of [["Copy quotes", /water\.” \(columns\.pdf, page 1/], ["Marked", /<start_important>The fee/], ["Alone", /^<evidence>/]]) {
    await reader.click(button);
    await page.waitForFunction(async (source) => new RegExp(source).test(await navigator.clipboard.readText()), expected.source);
    await reader.shown("Copied.");
  }

  for (const [file, cause] of [
    [[fixture("scan.pdf")], "scan.pdf: no page has text"],
    [[fixture("locked.pdf")], "the file is encrypted"],
    [["cut.docx", readFileSync(fixture("tracked.docx")).subarray(0, 900)], "the file is damaged"],
    [["picture.png", [0x89, 0x50, 0x4e, 0x47, 0, 0]], "the file is binary"],
    [["nothing.txt", ""], "the document is empty"],
  ]) {
    await reader.choose(...file);
    await reader.shown(cause);
    await patch.first().waitFor();
  }
  await page.evaluate(() => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File(Array(257).fill(new Blob([new Uint8Array(1 << 20)])), "huge.pdf"));
    dispatchEvent(new DragEvent("drop", { dataTransfer }));
  });
  await reader.shown("larger than the limit of 256 MB");
  await page.getByRole("switch", { name: "Text view" }).check();
  await page.locator("article mark.evidence", { hasText: "twenty euros" }).waitFor();
  await reader.ask("  ");
  await reader.shown("the question is empty");
});

test("streams highlights from a long text, and a new question cancels the last", async (t) => {
  const reader = await Reader.open(t);
  const filler = Array.from({ length: 900 }, (_, n) => `Shelf ${n} of the archive holds box ${n * 7}.\n\n`);
  await reader.read("archive.txt", `${filler.join("")}The curator is Dr. Okafor.\n\nA ticket costs five euros.`);
  await reader.ask("Who is the curator?");
  await reader.page.locator("mark.provisional", { hasText: "Dr. Okafor" }).waitFor();
  await reader.ask("How much is a ticket?");
  await reader.settled();
  assert.deepEqual(await reader.marked(), ["A ticket costs five euros."]);
  const { y } = await reader.page.locator("mark.evidence").boundingBox();
  assert.ok(y > 0 && y < 800, `the mark is out of view, at ${y}`);
});

test("puts a list of questions to a folder", async (t) => {
  const reader = await Reader.open(t);
  await reader.click("Folder");
  await reader.page.getByLabel("Choose a folder").setInputFiles(inRepository("tests/fixtures/documents"));
  await reader.page.getByLabel("Questions, one").fill(`${FEE}\n=Who won the 1998 World Cup?`);
  await reader.click("Run");
  await reader.shown("6 of 6 files done");
  await reader.inspect("grid");
  const rows = `${await reader.download("Download CSV")}`.trim().split("\r\n").slice(1);
  const statuses = rows.map((row) => row.split('","')[2]);
  assert.deepEqual(statuses, [1, 1, 0, 1, 0, 1].flatMap((isRead) => (isRead ? ["found", "not found"] : ["unreadable", "unreadable"])));
  assert.match(rows[1], /^"book.epub","'=Who/);
  await reader.click(`Show in tracked.docx: ${FEE}`);
  await reader.settled();
  assert.match((await reader.marked()).join(), /twenty euros/);
  await reader.page.reload();
  assert.match(await reader.page.getByLabel("Questions, one").inputValue(), /World Cup/);
});

test("on a phone, asks before the large model, and summarises only after saying what is sent", async (t) => {
  const sent = [];
  const endpoint = await serve({}, async (request, response) => {
    const body = (await request.toArray()).join("");
    if (request.method === "POST") sent.push({ key: request.headers.authorization, body });
    const content = `<evidence>\n[E1] block_id=k3v9x2ab: ${PETS}\n[E2] block_id=k3v9x2ab: The Tenant pays a deposit\n[E3] block_id=k3v9x2ab: Made up.\n</evidence>\n` +
      "<summary>Dogs need consent [E1], and there is a deposit [E2].</summary>\n<answer><img src=x>With consent</answer>";
    response.writeHead(200, { "access-control-allow-origin": "*", "access-control-allow-headers": "authorization, content-type" });
    return Boolean(response.end(JSON.stringify({ choices: [{ message: { content } }] })));
  });
  t.after(endpoint.close);
  const fetched = [];
  const intercept = (request) => void fetched.push(request.url);
  const reader = await Reader.open(t, { models: 3, device: PHONE, intercept, allowed: [endpoint.origin] });
  const { page } = reader;
  await reader.shown(/Download \d+ MB/);
  await reader.inspect("phone-home");
  await reader.click(DOG);
  await reader.settled();
  await reader.inspect("phone-text");

  await reader.click("Summarise and answer…");
  await page.getByLabel("An OpenAI-compatible server").fill(endpoint.origin);
  await page.getByLabel("Key, if").fill("sk-secret");
  await reader.shown(`will be sent to ${endpoint.origin}`);
  await reader.inspect("phone-summarise");
  assert.deepEqual(sent, []);
  await reader.click("Send");
  await reader.shown("<img src=x>With consent");
  await reader.shown("Quotes dropped because they are not in the document: 1");
  assert.ok(sent.length === 1 && sent[0].key === "Bearer sk-secret" && sent[0].body.includes(PETS));
  await reader.click("E2");
  assert.equal(await page.locator("article .current").innerText(), "The Tenant pays a deposit");
  await reader.inspect("phone-answer");
  assert.doesNotMatch(JSON.stringify(await reader.context.storageState({ indexedDB: true })), /sk-secret/);

  await reader.read(fixture("columns.pdf"));
  await reader.ask(FEE);
  await Promise.all([reader.settled(), reader.drawn()]);
  await reader.inspect("phone-pdf");
  await reader.click("Folder");
  await page.getByLabel("Choose files").setInputFiles([fixture("book.epub"), fixture("scan.pdf")]);
  await page.getByLabel("Questions, one").fill(`${FEE}\n${DOG}`);
  await reader.click("Run");
  await reader.shown("2 of 2 files done");
  await reader.inspect("phone-grid");
  await reader.click("Settings");
  await reader.inspect("phone-settings");
  await reader.click("Close");
  await reader.click("Open");

  assert.ok(!fetched.some((url) => url.includes("accurate")));
  await reader.click(/Download \d+ MB/);
  await page.getByText(/Accurate actor \d+ MB, ready/).waitFor({ state: "attached" });
});
