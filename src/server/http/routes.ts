import type { IncomingMessage, ServerResponse } from 'node:http';
import { DASHBOARD_FILES, sendClient } from './built-files.ts';

export type Route = (request: IncomingMessage, response: ServerResponse) => Promise<void> | void;

export const CLIENT_PATH = '/client.js';

export const ROUTES: ReadonlyMap<string, Route> = new Map([
  ['/healthz', readOnly((_request, response) => sendText(response, 200, 'ok'))],
  [CLIENT_PATH, readOnly(sendClient)],
  ...[...DASHBOARD_FILES].map(([path, send]) => [path, readOnly(send)] as const),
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
