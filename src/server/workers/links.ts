// The connections between the worker with the data and its edges. They come from the primary process and never from a
// port, so they are trusted as an in-process client is. They speak HTTP, and carry either an edge's link or a backup.

import { once } from 'node:events';
import { createServer, request, type IncomingMessage, type ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { pipeline, Readable } from 'node:stream';
import { messageOf, MillraceError } from '../../protocol/errors.ts';
import { SUBPROTOCOL } from '../../protocol/session.ts';
import { Format } from '../core/addon.ts';
import { acceptUpgrade } from '../http/handshake.ts';
import type { HttpBudget } from '../http/http-budget.ts';
import { errorReply } from '../http/replies.ts';
import type { Reply } from '../http/request.ts';
import type { Node } from '../node/node.ts';

/** Serves the other workers from `node`. */
export class LinkServer {
  readonly #http = createServer();
  readonly #node: Node;
  readonly #budget: HttpBudget;
  readonly #links = new WeakSet<object>();

  constructor(node: Node, budget: HttpBudget) {
    this.#budget = budget;
    this.#node = node;
    this.#http.on('request', (_request, response) => void this.#sendBackup(response));
    this.#http.on('upgrade', (incoming, socket) => {
      socket.on('error', () => {}); // The edge dials again.
      acceptUpgrade(incoming, socket, { subprotocol: SUBPROTOCOL }, () => {
        const link = node.connections.accept(socket, Format.WebSocket, { isTrusted: true });
        if (link) this.#links.add(link);
      });
    });
  }

  /** How many of the node's connections are links. */
  get count(): number {
    return [...this.#node.connections].filter((connection) => this.#links.has(connection)).length;
  }

  accept(socket: Socket): void {
    this.#http.emit('connection', socket);
  }

  async #sendBackup(response: ServerResponse): Promise<void> {
    const { status, headers, body } = await import('../http/api/backup.ts')
      .then(({ backupReply }) => backupReply(this.#node, this.#budget))
      .catch((error: unknown) => errorReply(new MillraceError('UNAVAILABLE', messageOf(error))));
    response.writeHead(status, headers);
    if (body instanceof Readable) pipeline(body, response, () => {});
    else response.end(body);
  }
}

/** The reply of the worker at the other end of `socket` to a request for a backup. */
export async function relayBackup(socket: Socket): Promise<Reply> {
  try {
    const asking = request({ method: 'POST', createConnection: () => socket }).end();
    const [body] = (await once(asking, 'response')) as [IncomingMessage];
    asking.on('error', () => {}); // The body fails too, which cuts the caller off.
    const { connection: _connection, 'transfer-encoding': _encoding, ...headers } = body.headers;
    return { status: body.statusCode!, headers: headers as Reply['headers'], body };
  } catch (cause) {
    throw new MillraceError('UNAVAILABLE', 'The worker with the data has ended: try again', { cause });
  }
}
