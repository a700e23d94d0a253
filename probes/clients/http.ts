// Load on a server's HTTP API. Its arguments are the server's dialect and its port, and the detail of a round is its route.
import { HttpConnection } from './http-connection.ts';
import type { Connect, EventClient } from './library.ts';
import { serveRounds } from './serve-rounds.ts';
import type { Tally } from './tally.ts';

export type HttpRoute = 'emit' | 'batch' | 'write' | 'read';

interface HttpCall {
  readonly method: string;
  readonly path: string;
  readonly json?: unknown;
  /** What the body of a good reply holds. */
  readonly expected: string;
}

const CONNECTIONS = 32;
const BATCH_EVENTS = 50;
const NAME = 'fx/gbpusd';
const VALUE = { bid: 1.34325, ask: 1.34331, venue: 'LDN', open: true };

const batchOf = (event: object) => Array.from({ length: BATCH_EVENTS }, () => event);

const deepstream = (body: object[], expected = '"SUCCESS"') => ({
  method: 'POST',
  path: '/api',
  json: { body },
  expected,
});
const deepstreamEvent = { topic: 'event', action: 'emit', eventName: NAME, data: VALUE };

const CALLS: Record<string, Record<HttpRoute, HttpCall>> = {
  millrace: {
    emit: { method: 'POST', path: `/events/${NAME}`, json: VALUE, expected: '' },
    batch: { method: 'POST', path: '/events', json: batchOf({ name: NAME, data: VALUE }), expected: '' },
    write: { method: 'PUT', path: `/records/${NAME}`, json: VALUE, expected: '"version"' },
    read: { method: 'GET', path: `/records/${NAME}`, expected: JSON.stringify(VALUE) },
  },
  deepstream: {
    emit: deepstream([deepstreamEvent]),
    batch: deepstream(batchOf(deepstreamEvent)),
    write: deepstream([{ topic: 'record', action: 'write', recordName: NAME, data: VALUE }]),
    read: deepstream([{ topic: 'record', action: 'read', recordName: NAME }], JSON.stringify(VALUE)),
  },
};

const [server = '', port] = process.argv.slice(2);
const hasSubscriber = server !== 'node-http';
let onEvent = (): void => {};
if (hasSubscriber) {
  const { connect } = (await import(`./${server}.js`)) as { connect: Connect<EventClient> };
  await (await connect(Number(port))).subscribe(NAME, () => onEvent());
}
const connections = Array.from({ length: CONNECTIONS }, () => new HttpConnection(Number(port)));

/** A request counts once it has had a good reply, and the subscriber has had its events. */
function runRound(round: Tally, route: HttpRoute, amount: number): void {
  const call = CALLS[hasSubscriber ? server : 'millrace']![route];
  const request = bytesOf(call);
  const eventsEach = hasSubscriber ? { emit: 1, batch: BATCH_EVENTS, write: 0, read: 0 }[route] : 0;
  let [sent, replies, events, counted] = [0, 0, 0, 0];
  const count = (): void => {
    for (; counted < replies && (counted + 1) * eventsEach <= events; counted++) round.arrive();
  };
  onEvent = () => {
    events++;
    count();
  };
  for (const connection of connections) {
    const sendNext = (): void => {
      if (sent++ < amount) connection.send(request, onReply);
    };
    const onReply = (status: number, body: string): void => {
      if (status < 300 && body.includes(call.expected)) replies++;
      sendNext();
      count();
    };
    sendNext();
  }
}

function bytesOf({ method, path, json }: HttpCall): Buffer {
  const body = JSON.stringify(json) ?? '';
  const content = body ? ['Content-Type: application/json', `Content-Length: ${Buffer.byteLength(body)}`] : [];
  return Buffer.from([`${method} ${path} HTTP/1.1`, `Host: 127.0.0.1:${port}`, ...content, '', body].join('\r\n'));
}

serveRounds((round, count, route) => runRound(round, route as HttpRoute, count));
