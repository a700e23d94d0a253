import type { Endpoint } from '../http/endpoint.ts';
import { flawOfHandshake, type UpgradeRefusal } from '../http/handshake.ts';
import type { Mount } from '../http/mount.ts';
import { textReply } from '../http/replies.ts';
import type { RequestHead } from '../http/request.ts';
import { answer, CLIENT_PATH } from '../http/routes.ts';
import { waitIfBusy } from '../support/slices.ts';
import {
  ABNORMAL,
  SHARED_COMPRESSION,
  type Behavior,
  type Router,
  type UwsHttpRequest,
  type UwsHttpResponse,
} from './uws-api.ts';
import { headOf, UwsRequest, writeHead } from './uws-request.ts';
import { UwsStream } from './uws-stream.ts';

// Each method is routed separately, because an application's route for one method takes precedence over `any`.
const METHODS = ['get', 'head', 'post', 'put', 'patch', 'del', 'options'] as const;

/** What is kept on a socket. */
interface SocketData {
  /** Until the socket is open. */
  opening: { readonly head: RequestHead; readonly subprotocol: string } | undefined;
  stream: UwsStream;
}

/**
 * Serves a node from an app of uWebSockets.js, and returns a function that stops. Routes cannot be removed, so they
 * pass on whatever is not the node's.
 */
export function attachUws(endpoint: Endpoint, app: Router, mount: Mount): () => void {
  const { prefix } = mount;
  for (const pattern of prefix ? [prefix, `${prefix}/`] : ['/*']) app.ws(pattern, behaviorOf(endpoint, mount));

  const onRequest = (response: UwsHttpResponse, incoming: UwsHttpRequest): void => {
    const route = mount.routeOf(incoming.getUrl());
    if (!route) return incoming.setYield(true);
    const request = new UwsRequest(headOf(response, incoming), response, endpoint.config.limits.batchBytes);
    const start = () => answer(request, endpoint, route);
    // A body cannot be paused, and would pile up uncounted while its request waited.
    const turn = request.method === 'GET' ? waitIfBusy('request') : undefined;
    void (turn?.then(start) ?? start()).then((reply) => request.reply(reply, endpoint.budget));
  };
  for (const method of METHODS) app[method](prefix === undefined ? CLIENT_PATH : `${prefix}/*`, onRequest);

  return () => void (mount.isAttached = false);
}

function behaviorOf(endpoint: Endpoint, mount: Mount): Behavior<SocketData> {
  const { limits, compression } = endpoint.config;
  return {
    maxPayloadLength: limits.batchBytes,
    // No limit, because uWebSockets.js drops messages above it. It gets one batch at a time, and the rest waits in the
    // core.
    maxBackpressure: 0,
    // The node has heartbeats of its own.
    idleTimeout: 0,
    sendPingsAutomatically: false,
    compression: compression ? SHARED_COMPRESSION : 0,

    upgrade(response, request, context) {
      const head = headOf(response, request);
      if (!mount.takesUpgrade(head)) return request.setYield(true);
      const subprotocol = flawOfHandshake(head) ?? endpoint.considerUpgrade(head);
      if (typeof subprotocol !== 'string') return refuse(response, subprotocol);
      const { 'sec-websocket-key': key = '', 'sec-websocket-extensions': offers = '' } = head.headers;
      response.upgrade({ opening: { head, subprotocol } }, key, subprotocol, offers, context);
    },
    open(socket) {
      const data = socket.getUserData();
      const { head, subprotocol } = data.opening!;
      data.opening = undefined;
      data.stream = new UwsStream(socket, compression?.threshold ?? Infinity);
      endpoint.admit(data.stream, head, subprotocol);
    },
    message: (socket, message, isBinary) => socket.getUserData().stream.onMessage(message, isBinary),
    pong: (socket) => socket.getUserData().stream.onPong(),
    drain: (socket) => socket.getUserData().stream.onDrain(),
    close(socket, status, reason) {
      // uWebSockets.js cuts off a peer that breaks RFC 6455 or `maxPayloadLength`, and tells only this handler why.
      if (status === ABNORMAL && reason.byteLength > 0) {
        endpoint.log.info('uWebSockets.js closed a connection: %s', Buffer.from(reason).toString());
      }
      socket.getUserData().stream.onClose(status);
    },
  };
}

function refuse(response: UwsHttpResponse, { status, why, headers }: UpgradeRefusal): void {
  const reply = textReply(status, why);
  writeHead(response, { status, headers: { ...reply.headers, ...headers } });
  response.end(reply.body as string, true);
}
