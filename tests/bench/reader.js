// The reader on a 500-page PDF: how soon it shows, whether the page stays responsive, and its memory.
import { inRepository, launch, serve } from "../browser/harness.js";
import { generatedText } from "./inputs.js";
import { megabytes } from "./memory.js";

const PAGES = 500;
const QUESTIONS = 50;

/** @returns {AsyncGenerator<string[]>} */
export async function* measureReader() {
  const [server, browser] = [await serve({ "/": inRepository("target/site") }), await launch({ webgpu: false })];
  try {
    const printer = await browser.newPage();
    const paragraphs = generatedText().split("\n\n");
    const leaf = (/** @type {unknown} */ _, /** @type {number} */ nth) =>
      `<section style="break-after: page"><p>${paragraphs.slice(4 * nth, 4 * nth + 4).join("<p>")}<p>Locker ${nth} is rented by firm ${nth * 7}.</section>`;
    await printer.setContent(Array.from({ length: PAGES }, leaf).join(""));
    const buffer = await printer.pdf();
    await printer.close();

    const page = await browser.newPage();
    page.setDefaultTimeout(600_000);
    await page.goto(server.origin);
    await page.getByText(/Accurate actor \d+ MB, ready/).waitFor();
    await page.evaluate(() => {
      const seen = Object.assign(window, { chosen: 0, longest: 0 });
      addEventListener("change", () => (seen.chosen ||= performance.now()), true);
      const hear = (/** @type {PerformanceObserverEntryList} */ tasks) => tasks.getEntries().forEach(({ duration }) => (seen.longest = Math.max(seen.longest, duration)));
      new PerformanceObserver(hear).observe({ type: "longtask" });
    });
    const secondsUntil = async (/** @type {string} */ condition) =>
      Number(await (await page.waitForFunction(`(${condition}) && (performance.now() - chosen) / 1000`)).jsonValue()).toFixed(2);
    const longest = async () => (await page.evaluate("[longest, longest = 0][0]")) || "under 50";
    await page.getByLabel("Choose a file", { exact: true }).setInputFiles({ name: "long.pdf", mimeType: "application/pdf", buffer });
    yield ["First page drawn, s", await secondsUntil("document.querySelector('.page canvas')?.width > 1000")];
    yield [`Text of all ${await page.locator(".page").count()} pages read, s`, await secondsUntil("!document.querySelector('.messages p')")];
    yield ["Longest task while opening, ms", `${await longest()}`];

    const system = await browser.newBrowserCDPSession();
    const memory = [];
    // Each question is cancelled by the next once it has marked something, and the last is left to finish.
    for (let nth = 1; nth <= QUESTIONS; nth++) {
      await page.getByLabel("Question", { exact: true }).fill(`Who rents locker ${nth * 9}?`);
      await page.keyboard.press("Enter");
      await page.getByText("Scanning").waitFor();
      await page.locator(".page .provisional").first().waitFor({ state: "attached" });
      if (nth === QUESTIONS) await page.getByText(/ s on /).waitFor();
      const { processInfo } = await system.send("SystemInfo.getProcessInfo");
      if (nth % 10 === 0) memory.push(megabytes(processInfo.filter(({ type }) => type === "renderer").map(({ id }) => id)));
    }
    yield ["Final result of the last question", await page.locator(".status .faint").innerText()];
    yield ["Longest task while scoring, ms", `${await longest()}`];
    yield [`Memory after every ten of ${QUESTIONS} questions, MB`, memory.join(", ")];
  } finally {
    await browser.close();
    server.close();
  }
}
