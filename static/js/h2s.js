// The library in a browser.
import { Highlighter } from "./highlighter.js";
import { inWorker } from "./in-worker.js";

const FRAME_MILLISECONDS = 15_000;
const HERE = import.meta.url;

/**
 * Starts the engine. It is ready once the first model has loaded; the others follow.
 * @param {import("./highlighter.js").Options} [options]
 * @returns {Promise<Highlighter>}
 */
export async function createHighlighter(options = {}) {
  const packs = options.packs ? new URL(options.packs, document.baseURI) : new URL("packs/", HERE);
  const connect = new URL(HERE).origin === origin ? inWorker : inFrame(options.container ?? document.documentElement);
  return new Highlighter(connect, { ...options, packs }).whenReady();
}

/**
 * A worker must be of its page's origin, so a frame of the library's own origin starts it.
 * @param {ParentNode} container
 * @returns {import("./connection.js").Connect}
 */
function inFrame(container) {
  return (hear, fail) => {
    const [frame, url] = [document.createElement("iframe"), new URL("frame.html", HERE)];
    const { port1, port2 } = new MessageChannel();
    let timer = 0;
    port1.onmessage = ({ data }) => {
      clearTimeout(timer);
      if (data.failed) fail(data.failed);
      else if (data !== "framed") hear(data);
    };
    frame.onload = () => {
      frame.onload = () => fail("its frame was moved");
      frame.contentWindow?.postMessage("connect", url.origin, [port2]);
      timer = window.setTimeout(() => fail(`${url} did not load; does the page's frame-src allow it?`), FRAME_MILLISECONDS);
    };
    Object.assign(frame, { src: url.href, hidden: true, title: "h2s", referrerPolicy: "no-referrer" });
    container.append(frame);
    return { send: (message) => port1.postMessage(message), close: () => frame.remove() };
  };
}
