// Serves the page, and a node on the same port. PORT and DATA change where it listens and where the list is kept.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer as createHttpServer } from 'node:http';
import { fileURLToPath } from 'node:url';
import { createServer } from 'millrace';

const beside = (name) => fileURLToPath(new URL(name, import.meta.url));
const { PORT = '6030', DATA = beside('data') } = process.env;

const FILES = new Map([
  ['/', { type: 'text/html', body: readFileSync(beside('index.html')) }],
  ['/app.js', { type: 'text/javascript', body: readFileSync(beside('app.js')) }],
  ['/service-worker.js', { type: 'text/javascript', body: readFileSync(beside('service-worker.js')) }],
  ['/style.css', { type: 'text/css', body: readFileSync(beside('style.css')) }],
]);

const http = createHttpServer((request, response) => {
  const file = FILES.get(request.url.split('?')[0]);
  if (file) response.writeHead(200, { 'content-type': `${file.type}; charset=utf-8` }).end(file.body);
  else response.writeHead(404).end();
});

await createServer({ data: DATA }).attach(http);
await once(http.listen(Number(PORT), '127.0.0.1'), 'listening');
console.log(`Open http://127.0.0.1:${http.address().port}/ in two tabs`);
