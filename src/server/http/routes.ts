import { MillraceError, quote } from '../../protocol/errors.ts';
import { adminOnly } from './api/caller.ts';
import { DASHBOARD_FILES, sendClient } from './built-files.ts';
import { errorReply, HttpError, textReply } from './replies.ts';
import type { HttpRequest, Reply } from './request.ts';
import { runningNode, type Route, type Site } from './route.ts';

export const CLIENT_PATH = '/client.js';

/** By path. One that ends in `/*` takes everything below its first segment. */
const ROUTES: ReadonlyMap<string, Route> = new Map<string, Route>([
  ['/healthz', { GET: () => textReply(200, 'ok') }],
  ['/metrics', { GET: adminOnly(sendMetrics) }],
  [CLIENT_PATH, { GET: sendClient }],
  ...[...DASHBOARD_FILES].map(([path, GET]) => [path, { GET }] as const),
]);

export function hasRoute(path: string): boolean {
  return find(path) !== undefined;
}

/** Answers a request for `path`, which is what follows the place where the node is attached. Never rejects. */
export async function answer(request: HttpRequest, site: Site, path: string): Promise<Reply> {
  try {
    const found = find(path);
    if (!found) throw new MillraceError('NOT_FOUND', `This Millrace node has no route ${quote(path)}`);
    const handler = found.route[(request.method === 'HEAD' ? 'GET' : request.method) as keyof Route];
    if (!handler) throw wrongMethod(found.route);
    return await handler(request, site, found.rest);
  } catch (error) {
    if (error instanceof MillraceError) return errorReply(error);
    site.log.error({ err: error }, 'An HTTP request could not be handled');
    return errorReply(new MillraceError('INTERNAL', 'The node failed to handle the request: see its log'));
  }
}

async function sendMetrics(_request: HttpRequest, site: Site): Promise<Reply> {
  const { contentType, text } = await runningNode(site).metrics.scrape();
  return { status: 200, headers: { 'content-type': contentType, 'cache-control': 'no-store' }, body: text };
}

function find(path: string): { route: Route; rest: string } | undefined {
  const restAt = path.indexOf('/', 1) + 1;
  const below = restAt > 0 && ROUTES.get(`${path.slice(0, restAt)}*`);
  if (below) return { route: below, rest: path.slice(restAt) };
  const route = ROUTES.get(path);
  return route && { route, rest: '' };
}

function wrongMethod(route: Route): HttpError {
  const allow = Object.keys(route).join(', ').replace('GET', 'GET, HEAD');
  return new HttpError(405, 'INVALID_MESSAGE', `This route takes ${allow}`, { headers: { allow } });
}
