// Serves the page's files from a cache while the server cannot be reached.
const FILES = ['/', '/app.js', '/style.css', '/client.js'];
const CACHE = 'todo';

addEventListener('install', (event) => event.waitUntil(caches.open(CACHE).then((cache) => cache.addAll(FILES))));

addEventListener('fetch', (event) => {
  const { pathname } = new URL(event.request.url);
  if (FILES.includes(pathname)) event.respondWith(fetchOrRecall(pathname));
});

async function fetchOrRecall(path) {
  const cache = await caches.open(CACHE);
  try {
    const response = await fetch(path, { signal: AbortSignal.timeout(3000) });
    if (!response.ok) return (await cache.match(path)) ?? response;
    await cache.put(path, response.clone());
    return response;
  } catch {
    return (await cache.match(path)) ?? Response.error();
  }
}
