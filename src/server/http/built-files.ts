// The files that the build makes for browsers. They are the same for everybody, and hold no data.

import { createHash } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import type { IncomingMessage, OutgoingHttpHeaders, ServerResponse } from 'node:http';

type Sender = (request: IncomingMessage, response: ServerResponse) => Promise<void> | void;

/** The page loads and reaches nothing but its node, cannot be framed, and cannot turn text into markup or code. */
const DASHBOARD_POLICY = [
  "default-src 'none'",
  ...['script', 'style', 'img', 'connect'].map((kind) => `${kind}-src 'self'`),
  ...['base-uri', 'form-action', 'frame-ancestors', 'trusted-types'].map((directive) => `${directive} 'none'`),
  "require-trusted-types-for 'script'",
].join('; ');

// Browsers fetch modules under CORS. The code is public; connecting is what the origin check guards.
export const sendClient = fileSender('client.js', 'text/javascript', { 'access-control-allow-origin': '*' });

export const DASHBOARD_FILES: ReadonlyMap<string, Sender> = new Map<string, Sender>([
  ['/dashboard', fileSender('dashboard/index.html', 'text/html', { 'content-security-policy': DASHBOARD_POLICY })],
  // The page's links are relative, so it has to be at the path above.
  ['/dashboard/', (_request, response) => void response.writeHead(308, { location: '../dashboard' }).end()],
  ['/dashboard/app.js', fileSender('dashboard/app.js', 'text/javascript')],
  ['/dashboard/app.css', fileSender('dashboard/app.css', 'text/css')],
  ['/dashboard/icon.svg', fileSender('dashboard/icon.svg', 'image/svg+xml')],
  ['/dashboard/licences.txt', fileSender('dashboard/licences.txt', 'text/plain')],
]);

/** Reads the file at `path` in dist when it is first asked for. */
function fileSender(path: string, type: string, headers: OutgoingHttpHeaders = {}): Sender {
  let file: { body: Buffer; etag: string } | undefined;
  return async (request, response) => {
    if (!file) {
      const body = await readFile(new URL(`../../${path}`, import.meta.url));
      file = { body, etag: `"${createHash('sha1').update(body).digest('base64url')}"` };
    }
    const isCached = request.headers['if-none-match'] === file.etag;
    response.writeHead(isCached ? 304 : 200, {
      'content-type': `${type}; charset=utf-8`,
      'cache-control': 'no-cache',
      'x-content-type-options': 'nosniff',
      etag: file.etag,
      ...headers,
    });
    response.end(isCached ? undefined : file.body);
  };
}
