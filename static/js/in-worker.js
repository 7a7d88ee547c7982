/** @type {import("./connection.js").Connect} */
export function inWorker(hear, fail) {
  // Bundlers look for exactly this form.
  const worker = new Worker(new URL("./worker.js", import.meta.url), { type: "module", name: "engine" });
  worker.onmessage = ({ data }) => hear(data);
  worker.onerror = (event) => {
    event.preventDefault();
    fail(event.message ?? "its worker did not load");
  };
  return { send: (message) => worker.postMessage(message), close: () => worker.terminate() };
}
