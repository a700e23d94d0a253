import { createHash } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import type { IncomingMessage, ServerResponse } from 'node:http';

export type Route = (request: IncomingMessage, response: ServerResponse) => Promise<void> | void;

export const CLIENT_PATH = '/client.js';

export const ROUTES: ReadonlyMap<string, Route> = new Map([
  ['/healthz', readOnly((_request, response) => sendText(response, 200, 'ok'))],
  [CLIENT_PATH, readOnly(sendClient)],
]);

export function sendText(response: ServerResponse, status: number, text: string): void {
  response.writeHead(status, { 'content-type': 'text/plain; charset=utf-8', 'cache-control': 'no-store' });
  response.end(`${text}\n`);
}

function readOnly(route: Route): Route {
  return (request, response) => {
    if (request.method === 'GET' || request.method === 'HEAD') return route(request, response);
    sendText(response.setHeader('allow', 'GET, HEAD'), 405, 'Only GET and HEAD are allowed here');
  };
}

let client: { source: Buffer; etag: string } | undefined;

async function sendClient(request: IncomingMessage, response: ServerResponse): Promise<void> {
  if (!client) {
    const source = await readFile(new URL('../../client.js', import.meta.url));
    client = { source, etag: `"${createHash('sha1').update(source).digest('base64url')}"` };
  }
  const isCached = request.headers['if-none-match'] === client.etag;
  response.writeHead(isCached ? 304 : 200, {
    'content-type': 'text/javascript; charset=utf-8',
    'cache-control': 'no-cache',
    // Browsers fetch modules under CORS. The code is public; connecting is what the origin check guards.
    'access-control-allow-origin': '*',
    etag: client.etag,
  });
  response.end(isCached ? undefined : client.source);
}
