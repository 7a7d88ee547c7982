// Serves the site from a cache whenever its server cannot be reached. The engine keeps the models.
// The build sets `self.SITE` before this: a hash of the site's files, and their names.

const worker = /** @type {ServiceWorkerGlobalScope} */ (/** @type {unknown} */ (self));
/** @type {{ version: string, files: string[] }} */
const SITE = Reflect.get(self, "SITE");
const PREFIX = `h2s-site ${worker.registration.scope} `;
const CACHE = PREFIX + SITE.version;
const URLS = ["./", ...SITE.files].map((file) => new URL(file, worker.registration.scope).href);

/** Fetches whatever the cache lacks. */
async function fill() {
  const cache = await caches.open(CACHE);
  const kept = new Set((await cache.keys()).map((request) => request.url));
  await cache.addAll(URLS.filter((url) => !kept.has(url)).map((url) => new Request(url, { cache: "no-cache" })));
}

async function dropOlder() {
  const older = (await caches.keys()).filter((name) => name.startsWith(PREFIX) && name !== CACHE);
  await Promise.all(older.map((name) => caches.delete(name)));
}

worker.addEventListener("install", (event) => event.waitUntil(fill().then(() => worker.skipWaiting())));
worker.addEventListener("activate", (event) => event.waitUntil(dropOlder().then(() => worker.clients.claim())));
worker.addEventListener("fetch", (event) => {
  const url = event.request.url.split(/[?#]/)[0];
  if (event.request.method !== "GET" || !URLS.includes(url)) return;
  if (event.request.mode === "navigate") event.waitUntil(fill().catch(() => "It is tried again at the next visit."));
  const respond = async () => {
    const fresh = await fetch(event.request).catch(() => Response.error());
    const isDown = fresh.type === "error" || fresh.status >= 500;
    return (isDown && (await caches.match(url, { cacheName: CACHE, ignoreVary: true }))) || fresh;
  };
  event.respondWith(respond());
});
