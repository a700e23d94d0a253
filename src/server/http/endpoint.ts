import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Duplex } from 'node:stream';
import { JSON_SUBPROTOCOL, SUBPROTOCOL } from '../../protocol/session.ts';
import type { Config } from '../config/config.ts';
import { Format } from '../core/addon.ts';
import type { Node } from '../node/node.ts';
import type { Log } from '../support/log.ts';
import { waitIfBusy } from '../support/slices.ts';
import { ThrottledLog } from '../support/throttled-log.ts';
import { addressOf, objectionTo } from './admission.ts';
import { agreeOnCompression } from './compression.ts';
import { acceptUpgrade, refuseUpgrade, subprotocolOf, type UpgradeRefusal } from './handshake.ts';
import { HttpBudget } from './http-budget.ts';
import { headOf, NodeRequest } from './node-http.ts';
import { awaitTurn } from './pipelining.ts';
import type { RequestHead } from './request.ts';
import type { RouteContext, WorkerGroup } from './route.ts';
import { answer } from './routes.ts';

const CUT_OFF_WARNINGS = {
  replies: 'Closed an HTTP connection whose replies were not read (limits.bufferedBytes)',
  upload: 'Refused an HTTP body that was slow to arrive (limits.bufferedBytes)',
};

/**
 * A node's entry point for HTTP requests and WebSocket upgrades, whether they arrive on its own port or on an
 * application's server. While the node is starting or closing, upgrades are refused with 503.
 */
export class Endpoint implements RouteContext {
  /** Set while the node takes new connections. */
  node: Node | undefined;
  isClosing = false;
  readonly config: Config;
  readonly log: Log;
  readonly budget: HttpBudget;
  readonly workers: WorkerGroup | undefined;

  constructor(config: Config, log: Log, workers?: WorkerGroup) {
    this.workers = workers;
    this.config = config;
    this.log = log;
    const warnings = new ThrottledLog(log, 'warn');
    this.budget = new HttpBudget(config.limits.bufferedBytes, (kind) => warnings.write({}, CUT_OFF_WARNINGS[kind]));
  }

  /** `path` is what follows the place where the node is attached. */
  async onRequest(path: string, incoming: IncomingMessage, response: ServerResponse): Promise<void> {
    const request = new NodeRequest(headOf(incoming), incoming, response);
    // A caller may send a write and leave. Anything else that a closed socket left waiting is dropped.
    const outlivesSocket = response.socket !== null && request.method !== 'GET';
    await awaitTurn(incoming, response);
    if (incoming.socket.destroyed && !outlivesSocket) return;
    request.reply(await answer(request, this, path), this.budget);
  }

  onUpgrade(incoming: IncomingMessage, socket: Duplex, firstBytes: Buffer): void {
    // Node has removed its own listener, so a connection reset would be an uncaught error.
    socket.on('error', ignore);
    const turn = waitIfBusy('upgrade');
    if (turn) void turn.then(() => socket.destroyed || this.#upgrade(incoming, socket, firstBytes));
    else this.#upgrade(incoming, socket, firstBytes);
  }

  #upgrade(incoming: IncomingMessage, socket: Duplex, firstBytes: Buffer): void {
    const request = headOf(incoming);
    const subprotocol = this.considerUpgrade(request);
    if (typeof subprotocol !== 'string') return refuseUpgrade(socket, subprotocol);

    if (firstBytes.length > 0) socket.unshift(firstBytes);
    const offers = request.headers['sec-websocket-extensions'];
    const compression = this.config.compression ? agreeOnCompression(offers) : undefined;
    acceptUpgrade(incoming, socket, { subprotocol, compression }, () =>
      this.admit(socket, request, subprotocol, compression?.windowBits),
    );
  }

  /** The subprotocol in which to accept an upgrade, or why it is refused. */
  considerUpgrade(request: RequestHead): string | UpgradeRefusal {
    const objection = objectionTo(request, this.config);
    if (objection) {
      this.log.warn({ address: addressOf(request, this.config) }, 'Refused a connection: %s', objection);
      return { status: 403, why: objection };
    }
    const subprotocol = subprotocolOf(request.headers);
    if (!subprotocol) {
      return { status: 400, why: `Ask for the WebSocket subprotocol ${SUBPROTOCOL}, or ${JSON_SUBPROTOCOL}` };
    }
    return this.node ? subprotocol : { status: 503, why: 'The node is starting or shutting down' };
  }

  /** Takes over a stream of WebSocket frames, whose handshake is done. `windowBits` turns on permessage-deflate. */
  admit(frames: Duplex, request: RequestHead, subprotocol: string, windowBits?: number): void {
    const source = { isTrusted: false, address: addressOf(request, this.config), request };
    if (!this.node) frames.destroy();
    else if (subprotocol === JSON_SUBPROTOCOL) this.node.connections.acceptJson(frames, source, windowBits);
    else this.node.connections.accept(frames, Format.WebSocket, source, windowBits);
  }
}

function ignore(): void {}
