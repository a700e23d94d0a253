// CORS: which web pages may use the API. A browser sends a simple request without a preflight, so the node refuses the
// request itself, and does not rely on the browser to hide the reply.

import { MillraceError } from '../../../protocol/errors.ts';
import type { Config } from '../../config/config.ts';
import type { ConnectionSource } from '../../connection/connection.ts';
import { addressOf, objectionTo } from '../admission.ts';
import { errorReply } from '../replies.ts';
import type { Reply, RequestHead } from '../request.ts';
import type { Route, RouteHandler } from '../route.ts';

const EXPOSED_HEADERS = 'etag, millrace-version, retry-after';
/** The longest time for which Chromium caches a preflight's answer. */
const PREFLIGHT_SECONDS = '7200';

/** Describes where a request came from. Throws `DENIED` if its page may not use the API. */
export function sourceOf(request: RequestHead, config: Config): ConnectionSource {
  const objection = objectionTo(request, config) ?? objectionWithoutOrigin(request, config);
  if (objection) throw new MillraceError('DENIED', objection);
  let { headers } = request;
  if (isUnlistedPage(request, config)) {
    // A browser adds cookies and Basic credentials by itself, so an unlisted page must not be able to use them.
    const { cookie: _cookie, authorization, ...others } = headers;
    headers = bearerOf(request) === undefined ? others : { authorization, ...others };
  }
  return {
    isTrusted: false,
    isHttp: true,
    address: addressOf(request, config),
    request: { url: request.url, headers },
  };
}

export function bearerOf({ headers }: RequestHead): string | undefined {
  return headers.authorization && /^Bearer +(.*)$/i.exec(headers.authorization)?.[1];
}

/** Lets the pages that are admitted read the route's replies, failures included, and answers their preflights. */
export function withCors(route: Route): Route {
  const methods = Object.keys(route).join(', ');
  const preflight: RouteHandler = (request, { config }) => {
    sourceOf(request, config);
    const headers = {
      'access-control-allow-methods': methods,
      'access-control-allow-headers': request.headers['access-control-request-headers'] ?? '',
      'access-control-max-age': PREFLIGHT_SECONDS,
    };
    return { status: 204, headers };
  };
  const handlers = Object.entries({ ...route, OPTIONS: preflight });
  return Object.fromEntries(handlers.map(([method, handler]) => [method, withCorsHeaders(handler)]));
}

function withCorsHeaders(handler: RouteHandler): RouteHandler {
  const forPage: RouteHandler = async (request, context, rest) => {
    let reply: Reply;
    try {
      reply = await handler(request, context, rest);
    } catch (error) {
      if (!(error instanceof MillraceError)) throw error;
      reply = errorReply(error);
    }
    return { ...reply, headers: Object.assign(corsHeaders(request, context.config), reply.headers) };
  };
  return (request, context, rest) => (request.headers.origin === undefined ? handler : forPage)(request, context, rest);
}

/** Keys come before a spread: in Node 20, adding one after it makes a hidden class each time, at ten times the cost. */
function corsHeaders(request: RequestHead, config: Config): Record<string, string> {
  if (objectionTo(request, config)) return {};
  const headers = { vary: 'origin', 'access-control-expose-headers': EXPOSED_HEADERS };
  if (isUnlistedPage(request, config)) return { 'access-control-allow-origin': '*', ...headers };
  const origin = request.headers.origin!;
  return { 'access-control-allow-origin': origin, 'access-control-allow-credentials': 'true', ...headers };
}

/** Whether the request comes from a page that only `'*'` admits. */
function isUnlistedPage(request: RequestHead, config: Config): boolean {
  if (!config.origins.includes('*')) return false;
  if (request.headers.origin === undefined) return isFromOtherPage(request);
  return objectionTo(request, { ...config, origins: config.origins.filter((origin) => origin !== '*') }) !== undefined;
}

/** Unlike a WebSocket handshake, a browser's `GET` may come without an origin. */
function objectionWithoutOrigin(request: RequestHead, config: Config): string | undefined {
  if (request.headers.origin !== undefined || !isFromOtherPage(request) || config.origins.includes('*'))
    return undefined;
  return "Another site's page must use fetch or EventSource, which say its origin";
}

function isFromOtherPage({ headers }: RequestHead): boolean {
  return headers['sec-fetch-site'] === 'cross-site' || headers['sec-fetch-site'] === 'same-site';
}
