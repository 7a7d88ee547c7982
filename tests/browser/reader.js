// The built site, driven as a reader would.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { inRepository, launch, serve } from "./harness.js";

export const LEASE = readFileSync(inRepository("static/samples/lease.md"), "utf8");
export const PETS = "Cats and dogs are allowed if the Landlord has agreed in writing.";
export const DOG = "Can I keep a dog?";
export const PHONE = { viewport: { width: 390, height: 780 }, hasTouch: true, isMobile: true, deviceScaleFactor: 2 };
export const PACKS = JSON.parse(readFileSync(inRepository("target/site/packs/packs.json")));
export const fixture = (name) => inRepository(`tests/fixtures/documents/${name}`);

const AXE = readFileSync(createRequire(import.meta.url).resolve("axe-core/axe.min.js"), "utf8");

export async function assertAccessible(page, name) {
  await page.evaluate(AXE);
  const { violations } = await page.evaluate(() => window.axe.run({ runOnly: ["wcag2a", "wcag2aa", "wcag21aa", "wcag22aa"] }));
  assert.deepEqual(violations.map(({ id, nodes }) => `${name}: ${id}: ${nodes[0].html}`), []);
}

export class Reader {
  /** Opens the site under a sub-path with its first `models`, and closes everything when the test ends. */
  static async open(t, { webgpu = false, query = "", models = 1, intercept, device, server, allowed = [] } = {}) {
    server ??= await serve({ "/reader/": inRepository("target/site") }, (request, response) =>
      request.url.endsWith("packs.json") ? Boolean(response.end(JSON.stringify(PACKS.slice(0, models)))) : intercept?.(request, response));
    const browser = await launch({ webgpu });
    const context = await browser.newContext({ viewport: { width: 1280, height: 800 }, ...device });
    const [page, faults] = [await context.newPage(), []];
    page.on("pageerror", (error) => faults.push(error));
    page.on("dialog", (dialog) => faults.push(dialog.message()));
    context.on("request", (request) => [server.origin, ...allowed].includes(new URL(request.url()).origin) || faults.push(request.url()));
    t.after(async () => {
      await browser.close();
      server.close();
      assert.deepEqual(faults, []);
    });
    page.setDefaultTimeout(Number(process.env.PATIENCE ?? 120_000));
    await page.goto(`${server.origin}${server.path ?? "/reader/"}${query}`);
    return Object.assign(new Reader(), { page, context, server });
  }

  click(name) {
    return this.page.getByRole("button", { name, exact: typeof name === "string" }).click();
  }

  /** A path, or a name and the content. */
  choose(name, content) {
    const file = content === undefined ? name : { name, mimeType: "text/plain", buffer: Buffer.from(content) };
    return this.page.getByLabel("Choose a file", { exact: true }).setInputFiles(file);
  }

  /** Chooses a file, and waits until it is on show. */
  async read(name, content) {
    await this.choose(name, content);
    await this.page.getByRole("navigation").getByText(name.split("/").at(-1)).waitFor();
  }

  async ask(question) {
    await this.page.getByLabel("Question", { exact: true }).fill(question);
    await this.click("Ask");
  }

  /** Waits for the answer from every model that loads, and returns the status line. */
  settled() {
    return this.page.getByRole("status").filter({ hasText: / s on /, hasNotText: "refined" }).innerText();
  }

  shown(text) {
    return this.page.getByText(text).filter({ visible: true }).first().waitFor();
  }

  /** The evidence, as it is marked in the text. */
  async marked() {
    return (await this.page.locator("article mark.evidence").allTextContents()).map((mark) => mark.replace(/\s+/g, " "));
  }

  drawn() {
    return this.page.waitForFunction(() => document.querySelector(".page canvas")?.width > 1000);
  }

  async download(button) {
    const [download] = await Promise.all([this.page.waitForEvent("download"), this.click(button)]);
    return readFileSync(await download.path());
  }

  /** Checks the screen with axe in both themes, and leaves pictures of it. */
  async inspect(name) {
    for (const colorScheme of ["dark", "light"]) {
      await this.page.emulateMedia({ colorScheme });
      await this.page.screenshot({ path: inRepository(`target/screenshots/${name}-${colorScheme}.png`) });
      await assertAccessible(this.page, name);
    }
    assert.ok(await this.page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${name} scrolls sideways`);
  }
}
