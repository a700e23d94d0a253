// The blotter's node, its rules and its pages. PORT, ORDERS and RATE change the port, the number of orders and the
// changes a second.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer as createHttpServer } from 'node:http';
import { createServer } from 'millrace';
import { startFeed } from './feed.js';

const { PORT = '6040', ORDERS = '100000', RATE = '5000' } = process.env;

// A real application would check a password, and hand out signed tokens as the chat example does.
const USERS = new Map([
  ['ada', { id: 'ada', desk: 'FX' }],
  ['bo', { id: 'bo', desk: 'Rates' }],
  ['risk', { id: 'risk', role: 'risk' }],
]);

const mayTrade = (user, desk) => user.role === 'risk' || user.desk === desk;
const ownDesk = ({ user }) => user.role === 'risk' || { desk: user.desk };

/** The only change that a user may make to an order. */
function isCancellation(before, after) {
  const isOpen = before?.status === 'new' || before?.status === 'partial';
  return isOpen && JSON.stringify(after) === JSON.stringify({ ...before, status: 'cancelled' });
}

const millrace = createServer({
  data: false,
  auth: ({ token }) => USERS.get(token) ?? null,
  rules: [
    {
      match: 'orders/*',
      query: ownDesk,
      write: ({ user, before, after }) => isCancellation(before, after) && mayTrade(user, before.desk),
    },
    {
      match: 'cancellations/*',
      query: ownDesk,
      write: ({ user, before, after }) => !before && after?.by === user.id && mayTrade(user, after.desk),
    },
    { match: 'feed', read: true },
  ],
});

const FILES = new Map(
  [
    ['/', 'index.html', 'text/html'],
    ['/app.js', 'app.js', 'text/javascript'],
    ['/grid.js', 'grid.js', 'text/javascript'],
    ['/style.css', 'style.css', 'text/css'],
  ].map(([path, name, type]) => [path, { type, body: readFileSync(new URL(`public/${name}`, import.meta.url)) }]),
);

const http = createHttpServer((request, response) => {
  const file = FILES.get(request.url.split('?')[0]);
  if (file) response.writeHead(200, { 'content-type': `${file.type}; charset=utf-8` }).end(file.body);
  else response.writeHead(404).end();
});

await millrace.attach(http);
await startFeed(millrace.client(), Number(ORDERS), Number(RATE));
await once(http.listen(Number(PORT), '127.0.0.1'), 'listening');
console.log(`Open http://127.0.0.1:${http.address().port}/`);
