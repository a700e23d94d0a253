import assert from 'node:assert/strict';
import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import net from 'node:net';
import tls from 'node:tls';
import { afterTest } from '../support/cleanup.js';
import { until } from '../support/wait.js';

/** A socket to the node's port, to which the caller writes requests itself. */
export function openSocket(node) {
  const socket = (node.url.startsWith('wss:') ? tls : net).connect({ host: '127.0.0.1', port: node.port });
  afterTest(() => socket.destroy());
  return socket.on('error', () => {});
}

/** The same, once the node has answered a request on it. */
export async function acceptedSocket(node) {
  const socket = openSocket(node);
  socket.write('GET /records/absent HTTP/1.1\r\nhost: localhost\r\n\r\n');
  await once(socket, 'data');
  return socket;
}

/** Starts a request, with any headers at all, and leaves it to the caller to send a body and end it. */
export function begin(node, method, path, { token, headers } = {}) {
  const authorization = token && { authorization: `Bearer ${token}` };
  const target = { host: '127.0.0.1', port: node.port, path, agent: false };
  const { request } = node.url?.startsWith('wss:') ? https : http;
  const outgoing = request({ ...target, method, headers: { connection: 'keep-alive', ...authorization, ...headers } });
  afterTest(() => outgoing.destroy());
  return outgoing.on('error', () => {});
}

/** The `status`, `headers` and parsed `body` of the reply, and as `outcome` the status with the code of any error. */
export async function replyTo(outgoing) {
  const [response] = await once(outgoing, 'response');
  const { statusCode: status, headers } = response;
  const text = Buffer.concat(await response.toArray()).toString();
  outgoing.destroy();
  const body = text && headers['content-type'] === 'application/json' ? JSON.parse(text) : text;
  const code = status >= 400 ? body.error?.code : undefined;
  return { status, headers, body, outcome: code ? `${status} ${code}` : `${status}` };
}

/** Sends `json`, or `text` as it is. */
export function send(node, method, path, { json, text = JSON.stringify(json), ...options } = {}) {
  return replyTo(begin(node, method, path, options).end(text));
}

export const outcomeOf = async (...args) => (await send(...args)).outcome;

/** For a node whose `limits.bufferedBytes` is 1 MiB: nearly fills that with uploads that never end. */
export async function assertStalledUploadsGiveWay(node) {
  const outcomes = [];
  for (let count = 0; count < 4; count++) {
    const upload = begin(node, 'PUT', '/records/stalled');
    upload.write(' '.repeat(255 * 1024));
    replyTo(upload).then(
      ({ outcome }) => outcomes.push(outcome),
      () => {},
    );
  }
  const text = `${' '.repeat(20 * 1024)}1`;
  await until(async () => {
    assert.equal(await outcomeOf(node, 'POST', '/events/a', { text }), '204');
    return outcomes.length > 0;
  });
  assert.equal(outcomes[0], '503 UNAVAILABLE');
}

/** Reads /sse into `blocks` of `{ event, data, id }`, where `id` is the last one so far, as an EventSource has it. */
export async function openStream(node, query, options) {
  const outgoing = begin(node, 'GET', `/sse?${query}`, options).end();
  const [response] = await once(outgoing, 'response');
  const stream = {
    response,
    blocks: [],
    comments: 0,
    lastId: undefined,
    hasEnded: false,
    close: () => outgoing.destroy(),
    dataOf: (event) => stream.blocks.filter((block) => block.event === event).map(({ data }) => data),
    /** The data of the blocks of a kind, once there are `count`. */
    first: (count, event = 'message') => until(() => stream.dataOf(event).length >= count && stream.dataOf(event)),
  };
  let rest = '';
  response.setEncoding('utf8').on('data', (text) => {
    const parts = (rest + text).split('\n\n');
    rest = parts.pop();
    for (const part of parts) {
      const { event = 'message', id, data } = Object.fromEntries(part.split('\n').map((line) => line.split(/: (.*)/s)));
      if (part === ':') stream.comments++;
      stream.lastId = id ?? stream.lastId;
      if (data) stream.blocks.push({ event, data: JSON.parse(data), id: stream.lastId });
    }
  });
  response.on('error', () => {}).on('close', () => (stream.hasEnded = true));
  return stream;
}

/** The same, once everything is in force. */
export async function readyStream(...args) {
  const stream = await openStream(...args);
  await stream.first(1, 'ready');
  return stream;
}
