import { readFile } from 'node:fs/promises';
import { SignJWT } from 'jose';

const FILES = new Map([
  ['/', ['index.html', 'text/html']],
  ['/style.css', ['style.css', 'text/css']],
  ...['app', 'dom', 'messages', 'outbox', 'room'].map((name) => [`/${name}.js`, [`${name}.js`, 'text/javascript']]),
]);
/** Many scripts write vowels as marks (`M`), and Persian puts a joiner inside words. */
const NAME = /^[\p{L}\p{N}][\p{L}\p{M}\p{N}\p{Join_Control} .'’·・_-]{0,23}$/u;

/** The application's own routes. A real one would check a password or a session before it signs a token. */
export function createSite(secret) {
  const sign = (name) =>
    new SignJWT().setProtectedHeader({ alg: 'HS256' }).setSubject(name).setExpirationTime('5m').sign(secret);

  return async (request, response) => {
    const send = (status, type, body) =>
      response.writeHead(status, { 'content-type': `${type}; charset=utf-8` }).end(body);
    const url = URL.parse(request.url, 'http://localhost');

    if (request.method === 'POST' && url?.pathname === '/token') {
      // A name that looks the same is the same user, however a keyboard composes it.
      const name = (url.searchParams.get('name') ?? '').normalize().trim().replaceAll(/\s+/g, ' ');
      if (!NAME.test(name)) return send(400, 'text/plain', 'A name is up to 24 letters, digits, spaces or dashes.');
      return send(200, 'text/plain', await sign(name));
    }
    const [file, type] = FILES.get(url?.pathname) ?? [];
    if (!file) return send(404, 'text/plain', 'Not found');
    return send(200, type, await readFile(new URL(`public/${file}`, import.meta.url)));
  };
}
