// Keeps the page's own files for use offline. The export writes EDITION and FILES above this line.

const SCOPE = self.registration.scope;
// Other exports may share the origin, and with it the caches.
const PREFIX = `elmod page ${SCOPE} `;
const CACHE = PREFIX + EDITION;

async function install() {
  const cache = await caches.open(CACHE);
  await cache.addAll(FILES.map((name) => new Request(name, { cache: "reload" })));
  await self.skipWaiting();
}

async function activate() {
  for (const name of await caches.keys()) {
    if (name.startsWith(PREFIX) && name !== CACHE) await caches.delete(name);
  }
  await self.clients.claim();
}

// Threads need these two headers, which a plain static server does not send.
async function isolated(name) {
  const response = (await caches.match(name, { cacheName: CACHE, ignoreVary: true })) ?? (await fetch(name));
  const headers = new Headers(response.headers);
  headers.set("Cross-Origin-Opener-Policy", "same-origin");
  headers.set("Cross-Origin-Embedder-Policy", "require-corp");
  return new Response(response.body, { status: response.status, headers });
}

self.addEventListener("install", (event) => event.waitUntil(install()));
self.addEventListener("activate", (event) => event.waitUntil(activate()));
self.addEventListener("fetch", (event) => {
  const address = event.request.url.split(/[?#]/)[0];
  const name = address === SCOPE ? "index.html" : FILES.find((file) => SCOPE + file === address);
  if (name) event.respondWith(isolated(name));
});
