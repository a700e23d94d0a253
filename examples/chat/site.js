import { readFile } from 'node:fs/promises';
import { SignJWT } from 'jose';

const FILES = new Map([
  ['/', ['index.html', 'text/html']],
  ['/app.js', ['app.js', 'text/javascript']],
  ['/room.js', ['room.js', 'text/javascript']],
  ['/style.css', ['style.css', 'text/css']],
]);
const NAME = /^[\p{L}\p{N}][\p{L}\p{N} _-]{0,23}$/u;

/** The application's own routes. A real one would check a password or a session before it signs a token. */
export function createSite(secret) {
  const sign = (name) =>
    new SignJWT().setProtectedHeader({ alg: 'HS256' }).setSubject(name).setExpirationTime('5m').sign(secret);

  return async (request, response) => {
    const send = (status, type, body) =>
      response.writeHead(status, { 'content-type': `${type}; charset=utf-8` }).end(body);
    const url = URL.parse(request.url, 'http://localhost');

    if (request.method === 'POST' && url?.pathname === '/token') {
      const name = url.searchParams.get('name') ?? '';
      if (!NAME.test(name)) return send(400, 'text/plain', 'A name is up to 24 letters, digits, spaces or dashes.');
      return send(200, 'text/plain', await sign(name));
    }
    const [file, type] = FILES.get(url?.pathname) ?? [];
    if (!file) return send(404, 'text/plain', 'Not found');
    return send(200, type, await readFile(new URL(`public/${file}`, import.meta.url)));
  };
}
