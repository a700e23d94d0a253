import { MillraceError } from '../../../../protocol/errors.ts';
import { checkSelector } from '../../../../protocol/names.ts';
import { tokenOf } from '../../../access/auth/credentials.ts';
import type { Limits } from '../../../config/limits.ts';
import { Format } from '../../../core/addon.ts';
import { HttpError } from '../../replies.ts';
import type { HttpRequest, Reply } from '../../request.ts';
import { runningNode, type RouteContext, type RouteHandler } from '../../route.ts';
import { bearerOf, sourceOf } from '../cors.ts';
import { countParameter, queryOf } from '../input.ts';
import { SharedJson } from './shared-json.ts';
import { EventStream, failureText, FINAL_ID, retryField, type StreamOptions } from './stream.ts';

/** Limited because each event is matched against every selector, and event selectors lengthen the stream's id. */
const MAX_SELECTORS = 64;

const HEADERS = {
  'content-type': 'text/event-stream',
  'cache-control': 'no-store, no-transform',
  // nginx would otherwise hold events back until it has a buffer full.
  'x-accel-buffering': 'no',
};

export const streamEvents: RouteHandler = async (request, context) => {
  try {
    return await open(request, context);
  } catch (error) {
    if (!isTransient(error) || !request.headers.accept?.includes('text/event-stream')) throw error;
    // An EventSource gives up for good on any other status.
    return { status: 200, headers: HEADERS, body: retryField() + failureText(error, false) };
  }
};

function isTransient(error: unknown): error is MillraceError {
  if (error instanceof HttpError && error.status === 429) return true;
  return error instanceof MillraceError && (error.code === 'UNAVAILABLE' || error.code === 'TIMEOUT');
}

async function open(request: HttpRequest, context: RouteContext): Promise<Reply> {
  const source = sourceOf(request, context.config);
  const options = optionsOf(request, context.config.limits);
  const node = runningNode(context);
  const stream = new EventStream(options, node.httpSessions.config, SharedJson.of(node, context.config.limits));
  stream.socket.on('error', (error) => context.log.error({ err: error }, 'An event stream was aborted by a bug'));
  const socket = Object.assign(stream.socket, { destination: request.socket });
  stream.connection = node.connections.accept(socket, Format.Bare, source);
  request.onAbandoned(() => stream.body.destroy());
  await stream.opened;
  if (request.method !== 'HEAD') return { status: 200, headers: HEADERS, body: stream.body };
  stream.body.destroy();
  return { status: 200, headers: HEADERS };
}

function optionsOf(request: HttpRequest, limits: Limits): StreamOptions {
  const query = queryOf(request);
  const events = [...new Set(query.getAll('events'))];
  const records = [...new Set(query.getAll('records'))];
  const changes = query.getAll('changes');
  const selectors = [...events, ...records, ...changes];
  if (changes.length > 0 && selectors.length > 1) {
    throw new MillraceError('INVALID_OPTION', 'A stream of changes has one selector, and no events or records');
  }
  if (selectors.length === 0) {
    throw new MillraceError('INVALID_OPTION', 'Say what to send, as in /sse?events=chat/*&records=doc/1');
  }
  if (selectors.length > MAX_SELECTORS) {
    throw new MillraceError('LIMIT_EXCEEDED', `A stream can have ${MAX_SELECTORS} selectors`);
  }
  for (const selector of selectors) checkSelector(selector, limits);

  const lastId = request.headers['last-event-id'] as string | undefined;
  if (lastId === FINAL_ID) throw new MillraceError('DENIED', 'The stream was closed for good: open a new one');
  return {
    // An EventSource can send no header of its own.
    token: tokenOf(bearerOf(request) ?? query.get('token')),
    events,
    records,
    changes: changes[0],
    from: query.get('from') ?? undefined,
    replay: countParameter(query, 'replay', 0),
    lastId: lastId ?? query.get('lastEventId') ?? undefined,
  };
}
