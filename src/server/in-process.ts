import { Duplex } from 'node:stream';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { Client, openClient } from '../client/client.ts';
import { MessageType } from '../protocol/codec.generated.ts';
import { messageOf } from '../protocol/errors.ts';
import { MessageReader } from '../protocol/message-reader.ts';
import type { ClientSocket, Dialer, SocketListener } from '../session/socket.ts';
import { Format } from './core/addon.ts';
import type { Node } from './node/node.ts';
import { waitAtMost } from './support/timers.ts';

/** How long a revocation waits for earlier messages, and how long later ones wait for it. */
const ORDER_MS = 250;

/** These publish nothing, so they pass a barrier. `auth` and the rules may need them during a revocation. */
const READS: ReadonlySet<number> = new Set([
  MessageType.Heartbeat,
  MessageType.Release,
  MessageType.Open,
  MessageType.Get,
  MessageType.List,
  MessageType.ListRoom,
  MessageType.Call,
  MessageType.Return,
]);

/** The clients of `server.client()`, and the order between their messages and the server's revocations. */
export class InProcessClients {
  readonly #getNode: () => Promise<Node>;
  readonly #links = new Map<Client, Link>();
  /** The latest barrier, until it is lifted. */
  #barrier: Barrier | undefined;
  /** Set while messages that a barrier gave up waiting for are still unconfirmed. Later barriers then do not wait. */
  #isOverdue = false;

  constructor(getNode: () => Promise<Node>) {
    this.#getNode = getNode;
  }

  get all(): Client[] {
    return [...this.#links.keys()];
  }

  open(): Client {
    const lifted = this.#barrier?.lifted;
    const link = new Link(() => lifted?.then(this.#getNode) ?? this.#getNode());
    const client = openClient(link);
    this.#links.set(client, link);
    client.on('status', (status) => status === 'closed' && this.#links.delete(client));
    return client;
  }

  /**
   * Runs `revoke` after what the clients have sent so far has taken effect, and before what they send later. If they
   * have sent nothing since the last time, and no revocation is waiting, it starts at once.
   */
  inOrder(revoke: () => Promise<void>): Promise<void> {
    for (const client of this.#links.keys()) Client.partsOf(client).session.outgoing.flush();
    const hasSent = [...this.#links.values()].some((link) => link.hasSent);
    if (hasSent || !this.#barrier) this.#barrier = this.#raiseBarrier(hasSent);
    return this.#barrier.run(revoke);
  }

  #raiseBarrier(hasSent: boolean): Barrier {
    const confirmations: Promise<unknown>[] = [];
    const earlier = this.#barrier?.lifted;
    const barrier = new Barrier(hasSent ? Promise.resolve(earlier).then(() => this.#await(confirmations)) : undefined);
    for (const [client, link] of this.#links) {
      const { session, flushes } = Client.partsOf(client);
      confirmations.push(
        ...flushes.pendingWork(),
        flushes.confirm((id) => link.holdAfter(id, barrier.lifted)),
      );
      session.outgoing.flush();
      link.hasSent = session.status !== 'open';
    }
    void barrier.lifted.then(() => this.#barrier === barrier && (this.#barrier = undefined));
    return barrier;
  }

  async #await(confirmations: readonly Promise<unknown>[]): Promise<void> {
    if (this.#isOverdue) return;
    this.#isOverdue = true;
    const confirmed = Promise.all(confirmations).then(() => (this.#isOverdue = false));
    await waitAtMost(ORDER_MS, (done) => void confirmed.then(done));
  }
}

/** One point in the messages of all in-process clients, and the revocations that take effect there. */
class Barrier {
  /** Resolves when the revocations are done, or have had `ORDER_MS` since they were asked for. */
  readonly lifted: Promise<void>;
  /** Resolves when the earlier messages have taken effect. It is missing if there were none. */
  readonly #reached: Promise<void> | undefined;
  readonly #revocations = new Set<Promise<void>>();

  constructor(reached: Promise<void> | undefined) {
    this.#reached = reached;
    this.lifted = this.#finish(performance.now() + ORDER_MS);
  }

  run(revoke: () => Promise<void>): Promise<void> {
    const revocation = this.#reached?.then(revoke) ?? revoke();
    this.#revocations.add(revocation.catch(() => {}));
    return revocation;
  }

  async #finish(deadline: number): Promise<void> {
    await this.#reached;
    await nextTurn();
    // The loop also sees the revocations that are added while it waits.
    for (const revocation of this.#revocations) {
      const ms = deadline - performance.now();
      if (ms > 0) await waitAtMost(ms, (done) => void revocation.then(done));
    }
  }
}

/**
 * Connects one client to the node. The node sees a trusted hosted connection, so messages take the same path as any
 * other client's, only without a socket.
 */
class Link implements Dialer {
  readonly addresses = ['in-process'];
  /** Whether the client may have sent anything since the last barrier. Before the login its messages are queued. */
  hasSent = true;
  readonly #getNode: () => Promise<Node>;
  /** The ids of the `Flush` messages that mark barriers. */
  readonly #barrierIds = new Set<number>();
  /** The barrier whose `Flush` has gone to the node. */
  #reachedId: number | undefined;
  #held: Uint8Array[] = [];
  #stream: Duplex | undefined;

  constructor(getNode: () => Promise<Node>) {
    this.#getNode = getNode;
  }

  /** Keeps what follows the `Flush` with that id from the node, until `lifted` resolves. */
  holdAfter(id: number, lifted: Promise<void>): void {
    this.#barrierIds.add(id);
    void lifted.then(() => {
      this.#barrierIds.delete(id);
      if (this.#reachedId === id) this.#reachedId = undefined;
      this.#passOn();
    });
  }

  dial(_address: string, listener: SocketListener): ClientSocket {
    const stream = new Duplex({
      allowHalfOpen: false,
      read() {},
      write(batch: Buffer, _encoding, done) {
        listener.onBatch(new Uint8Array(batch.buffer, batch.byteOffset, batch.length));
        done();
      },
      final(done) {
        stream.push(null);
        done();
      },
    });
    stream.on('error', (error) => listener.onClose(messageOf(error)));
    stream.on('close', () => listener.onClose('the node closed the link'));
    this.#stream = stream;
    this.#held = [];
    this.#reachedId = undefined;

    this.#getNode().then(
      (node) => {
        if (stream.destroyed) return;
        node.connections.accept(stream, Format.Bare, { isTrusted: true });
        listener.onOpen();
      },
      (error: Error) => stream.destroy(error),
    );
    const heldBytes = (): number => this.#held.reduce((sum, batch) => sum + batch.length, 0);
    return {
      get unsentBytes() {
        return stream.readableLength + heldBytes();
      },
      send: (batch) => {
        this.hasSent = true;
        if (this.#barrierIds.size === 0) return void stream.push(batch);
        if (this.#held.push(batch) === 1) this.#passOn();
      },
      close: () => {
        this.#held = [];
        stream.push(null);
      },
      abort: () => void stream.destroy(),
    };
  }

  /** Gives the node the held messages, up to the first that has to wait for a barrier. */
  #passOn(): void {
    for (let batch; (batch = this.#held[0]);) {
      const end = this.#passableBytes(batch);
      if (end > 0 && !this.#stream!.writableEnded) this.#stream!.push(batch.subarray(0, end));
      if (end < batch.length) return void (this.#held[0] = batch.subarray(end));
      this.#held.shift();
    }
  }

  #passableBytes(batch: Uint8Array): number {
    for (const message = new MessageReader(batch); message.next();) {
      if (this.#reachedId !== undefined) {
        if (!READS.has(message.type)) return message.start;
      } else if (message.type === MessageType.Flush) {
        const id = message.uint();
        if (this.#barrierIds.has(id)) this.#reachedId = id;
      }
    }
    return batch.length;
  }
}
