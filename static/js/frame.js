// Runs the engine for a page of another origin. It only relays, and stores nothing but the models.
import { inWorker } from "./in-worker.js";

addEventListener("message", ({ data, source, ports: [page] }) => {
  if (source !== parent || data !== "connect") return;
  const worker = inWorker(
    (message) => page.postMessage(message),
    (failed) => page.postMessage({ failed }),
  );
  page.onmessage = ({ data }) => worker.send(data);
  page.postMessage("framed");
});
