import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Duplex } from 'node:stream';
import { SUBPROTOCOL } from '../../protocol/session.ts';
import type { Config } from '../config/config.ts';
import { Format } from '../core/addon.ts';
import type { Log } from '../log.ts';
import type { Node } from '../node.ts';
import { objectionTo } from './admission.ts';
import { agreeOnCompression } from './compression.ts';
import { acceptUpgrade, offersSubprotocol, refuseUpgrade } from './handshake.ts';
import { sendText, type Route } from './routes.ts';

/** What a node does with the HTTP requests that are meant for it, whoever owns the port. */
export class FrontDoor {
  /** Set while the node takes new connections. */
  node: Node | undefined;
  readonly #config: Config;
  readonly #log: Log;

  constructor(config: Config, log: Log) {
    this.#config = config;
    this.#log = log;
  }

  async onRequest(route: Route, request: IncomingMessage, response: ServerResponse): Promise<void> {
    try {
      await route(request, response);
    } catch (error) {
      this.#log.error({ err: error }, 'An HTTP request could not be handled');
      if (response.headersSent) response.destroy();
      else sendText(response, 500, 'The node failed to handle the request: see its log');
    }
  }

  onUpgrade(request: IncomingMessage, socket: Duplex, head: Buffer): void {
    // Node has removed its own listener, and a reset would be thrown.
    socket.on('error', ignore);
    const address = request.socket.remoteAddress;
    const objection = objectionTo(request, this.#config);
    if (objection) {
      this.#log.warn({ address }, 'Refused a connection: %s', objection);
      return refuseUpgrade(socket, 403, objection);
    }
    if (!offersSubprotocol(request, SUBPROTOCOL)) {
      return refuseUpgrade(socket, 400, `Ask for the WebSocket subprotocol ${SUBPROTOCOL}`);
    }
    if (!this.node) return refuseUpgrade(socket, 503, 'The node is starting or shutting down');

    if (head.length > 0) socket.unshift(head);
    const offers = request.headers['sec-websocket-extensions'];
    const compression = this.#config.compression ? agreeOnCompression(offers) : undefined;
    const arrival = { isTrusted: false, address, request };
    acceptUpgrade(request, socket, { subprotocol: SUBPROTOCOL, compression }, () => {
      if (this.node) this.node.connections.accept(socket, Format.WebSocket, arrival, compression?.windowBits);
      else socket.destroy();
    });
  }
}

export function pathOf({ url = '/' }: IncomingMessage): string {
  return url.split('?', 1)[0]!;
}

function ignore(): void {}
