// Calls into the engine's worker, as web/src/link/client.rs makes them.

/**
 * @typedef {object} Port The way to a worker.
 * @property {(message: unknown) => void} send
 * @property {() => void} close
 *
 * @typedef {(hear: (message: any) => void, fail: (cause: string) => void) => Port} Connect
 */

export class Connection {
  #calls = 0;
  /** @type {Map<number, { hear: (item: any) => void, end: (error?: unknown) => void }>} */
  #open = new Map();
  /** @type {unknown[] | undefined} Until the worker listens. */
  #backlog = [];
  /** @type {Error | undefined} */
  #death;
  #port;

  /** @param {Connect} connect */
  constructor(connect) {
    this.#port = connect(
      (message) => this.#receive(message),
      (cause) => this.close(new Error(`h2s stopped: ${cause}`)),
    );
  }

  /**
   * @param {unknown} request
   * @param {(item: any) => void} hear If it throws, the call ends with that error.
   * @param {AbortSignal} [signal]
   * @returns {{ id: number, ended: Promise<void> }}
   */
  call(request, hear, signal) {
    const id = ++this.#calls;
    const ended = new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      if (this.#death) throw this.#death;
      const abort = () => end(signal?.reason);
      const end = (/** @type {unknown} */ error) => {
        signal?.removeEventListener("abort", abort);
        this.#open.delete(id);
        if (error === undefined) return resolve(undefined);
        if (!this.#death) this.#send({ cancel: id });
        reject(error);
      };
      signal?.addEventListener("abort", abort);
      this.#open.set(id, { hear, end });
      this.#send({ start: [id, request] });
    });
    return { id, ended };
  }

  /** @param {Error} cause What every call, now or later, fails with. */
  close(cause) {
    this.#death ??= cause;
    for (const call of this.#open.values()) call.end(this.#death);
    this.#port.close();
  }

  /** @param {unknown} message */
  #send(message) {
    if (this.#backlog) this.#backlog.push(message);
    else this.#port.send(message);
  }

  /** @param {"listening" | { item?: [number, unknown], end?: [number, string | null] }} message */
  #receive(message) {
    if (message === "listening") {
      this.#backlog?.forEach((early) => this.#port.send(early));
      this.#backlog = undefined;
    } else if (message.item) {
      const call = this.#open.get(message.item[0]);
      try {
        call?.hear(message.item[1]);
      } catch (error) {
        call?.end(error);
      }
    } else if (message.end) {
      const [id, cause] = message.end;
      this.#open.get(id)?.end(cause === null ? undefined : new Error(cause));
    }
  }
}
