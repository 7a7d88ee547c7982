// Widgets with the same settings share an engine, which ends when the last of them lets go.
import { createHighlighter } from "./h2s.js";

/**
 * @typedef {object} User
 * @property {ShadowRoot} root
 * @property {(models: import("./highlighter.js").ModelStatus[]) => void} onLoading
 * @property {() => void} onLost
 *
 * @typedef {{ highlighter: Promise<import("./highlighter.js").Highlighter>, users: Set<User>, first: User }} Engine
 */

/** @type {Map<string, Engine>} */
const engines = new Map();

/** @param {User} user @param {import("./highlighter.js").Options} options */
export function share(user, options) {
  const key = JSON.stringify(options);
  let engine = engines.get(key);
  if (!engine) {
    const users = new Set([user]);
    /** @type {User["onLoading"]} */
    const onLoading = (models) => users.forEach((one) => one.onLoading(models));
    engine = { highlighter: createHighlighter({ ...options, container: user.root, onLoading }), users, first: user };
    engine.highlighter.catch(() => engines.get(key)?.users === users && engines.delete(key));
    engines.set(key, engine);
  }
  engine.users.add(user);
  return engine.highlighter;
}

/** @param {User} user */
export function release(user) {
  for (const [key, { highlighter, users, first }] of engines) {
    // From another origin, the engine's frame is inside its first widget, and leaves the page with it.
    if (!users.delete(user) || (users.size > 0 && user !== first)) continue;
    engines.delete(key);
    highlighter.then((loaded) => loaded.dispose(), () => {});
    queueMicrotask(() => users.forEach((other) => other.onLost()));
  }
}
