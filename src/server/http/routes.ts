import { MillraceError, quote } from '../../protocol/errors.ts';
import { formatMetrics } from '../stats/metrics.ts';
import { nextSlice } from '../support/slices.ts';
import type { API_ROUTES } from './api/api-routes.ts';
import { adminOnly, type HttpCaller } from './api/caller.ts';
import { DASHBOARD_FILES, sendClient } from './built-files.ts';
import { errorReply, HttpError, jsonReply, textReply } from './replies.ts';
import type { HttpRequest, Reply } from './request.ts';
import { runningNode, type Readiness, type Route, type RouteContext } from './route.ts';

export const CLIENT_PATH = '/client.js';

type ApiRoute = keyof typeof API_ROUTES;

/** By path. One that ends in `/*` takes everything below its first segment. */
const ROUTES: ReadonlyMap<string, Route | ApiRoute> = new Map<string, Route | ApiRoute>([
  ['/events', 'batch'],
  ['/events/*', 'events'],
  ['/records/*', 'records'],
  ['/transaction', 'transaction'],
  ['/query/*', 'query'],
  ['/changes/*', 'changes'],
  ['/history/*', 'history'],
  ['/rpc/*', 'rpc'],
  ['/presence/*', 'presence'],
  ['/sse', 'sse'],
  ['/admin/*', 'admin'],
  ['/backup', 'backup'],
  ['/healthz', { GET: () => textReply(200, 'ok') }],
  ['/readyz', { GET: sendReadiness }],
  ['/metrics', { GET: adminOnly(sendMetrics) }],
  [CLIENT_PATH, { GET: sendClient }],
  ...[...DASHBOARD_FILES].map(([path, GET]) => [path, { GET }] as const),
]);

/** Loaded when it is first used, which on many nodes is never. */
let api: typeof API_ROUTES | undefined;
let requestsAwaitingApi = 0;

export function hasRoute(path: string): boolean {
  return find(path) !== undefined;
}

/** Answers a request for `path`, which is what follows the place where the node is attached. Never rejects. */
export async function answer(request: HttpRequest, context: RouteContext, path: string): Promise<Reply> {
  try {
    const found = find(path);
    if (!found) throw new MillraceError('NOT_FOUND', `This Millrace node has no route ${quote(path)}`);
    const route = typeof found.route === 'string' ? (api ?? (await loadApi()))[found.route] : found.route;
    const handler = route[(request.method === 'HEAD' ? 'GET' : request.method) as keyof Route];
    if (!handler) throw wrongMethod(route);
    return await handler(request, context, found.rest);
  } catch (error) {
    if (error instanceof MillraceError) return errorReply(error);
    context.log.error({ err: error }, 'An HTTP request could not be handled');
    return errorReply(new MillraceError('INTERNAL', 'The node failed to handle the request: see its log'));
  }
}

/** The requests that came during the import start in slices, and later ones join their line until it is empty. */
async function loadApi(): Promise<typeof API_ROUTES> {
  requestsAwaitingApi++;
  const routes = (await import('./api/api-routes.ts')).API_ROUTES;
  await nextSlice('import');
  if (--requestsAwaitingApi === 0) api = routes;
  return routes;
}

/**
 * The node stays ready without its bus or store. All nodes lose those together, which would leave a load balancer with
 * no node at all.
 */
function sendReadiness(_request: HttpRequest, { node, isClosing, workers }: RouteContext): Reply | Promise<Reply> {
  if (workers) return workers.readiness().then(readinessReply);
  return readinessReply(node ? { status: 'ready', ...node.health() } : { status: isClosing ? 'draining' : 'starting' });
}

function readinessReply(readiness: Readiness): Reply {
  if (readiness.status !== 'ready') return jsonReply(503, JSON.stringify(readiness));
  const { isBusUp, isStoreWritable, workers } = readiness;
  const [bus, store] = [isBusUp ? 'up' : 'lost', isStoreWritable ? 'writable' : 'unwritable'];
  return jsonReply(200, JSON.stringify({ status: 'ready', bus, store, workers }));
}

async function sendMetrics(_caller: HttpCaller, _rest: string, context: RouteContext): Promise<Reply> {
  const { metrics } = runningNode(context);
  const { contentType, text } = await formatMetrics(await (context.workers?.metrics() ?? metrics.collect()));
  return { status: 200, headers: { 'content-type': contentType, 'cache-control': 'no-store' }, body: text };
}

function find(path: string): { route: Route | ApiRoute; rest: string } | undefined {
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
