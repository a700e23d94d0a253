import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Duplex } from 'node:stream';
import { SUBPROTOCOL } from '../../protocol/session.ts';
import type { Config } from '../config/config.ts';
import { Format } from '../core/addon.ts';
import type { Log } from '../log.ts';
import type { Node } from '../node.ts';
import { addressOf, objectionTo } from './admission.ts';
import { agreeOnCompression } from './compression.ts';
import { acceptUpgrade, offersSubprotocol, refuseUpgrade } from './handshake.ts';
import { headOf, NodeRequest } from './node-http.ts';
import type { Site } from './route.ts';
import { answer } from './routes.ts';

/** What a node does with the HTTP requests that are meant for it, whoever owns the port. */
export class FrontDoor implements Site {
  /** Set while the node takes new connections. */
  node: Node | undefined;
  readonly config: Config;
  readonly log: Log;

  constructor(config: Config, log: Log) {
    this.config = config;
    this.log = log;
  }

  /** `path` is what follows the place where the node is attached. */
  async onRequest(path: string, incoming: IncomingMessage, response: ServerResponse): Promise<void> {
    const request = new NodeRequest(headOf(incoming), incoming, response);
    request.reply(await answer(request, this, path));
  }

  onUpgrade(request: IncomingMessage, socket: Duplex, head: Buffer): void {
    // Node has removed its own listener, and a reset would be thrown.
    socket.on('error', ignore);
    const address = addressOf(headOf(request), this.config);
    const objection = objectionTo(headOf(request), this.config);
    if (objection) {
      this.log.warn({ address }, 'Refused a connection: %s', objection);
      return refuseUpgrade(socket, 403, objection);
    }
    if (!offersSubprotocol(request, SUBPROTOCOL)) {
      return refuseUpgrade(socket, 400, `Ask for the WebSocket subprotocol ${SUBPROTOCOL}`);
    }
    if (!this.node) return refuseUpgrade(socket, 503, 'The node is starting or shutting down');

    if (head.length > 0) socket.unshift(head);
    const offers = request.headers['sec-websocket-extensions'];
    const compression = this.config.compression ? agreeOnCompression(offers) : undefined;
    const arrival = { isTrusted: false, address, request };
    acceptUpgrade(request, socket, { subprotocol: SUBPROTOCOL, compression }, () => {
      if (this.node) this.node.connections.accept(socket, Format.WebSocket, arrival, compression?.windowBits);
      else socket.destroy();
    });
  }
}

function ignore(): void {}
