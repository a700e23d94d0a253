import type { MessageReader } from '../../../protocol/message-reader.ts';
import type { Access } from '../../access/access.ts';
import type { Audiences } from '../../connection/audiences.ts';
import type { Connection } from '../../connection/connection.ts';
import type { NodeParts } from '../../connection/node-parts.ts';

/** A call into the core costs about as much as handling this many events in JavaScript. */
const CALL_COST = 4;
/** Enough to fill the core's cache of 2,048 routes without a single hit. */
const MAX_CREDIT = 2048 * CALL_COST;
/** Without credit, one event in this many is tried. A prime, so that no cycle of names is likely to be in step with it. */
const SAMPLE_EVERY = 251;
/** How many accesses the cached routes may belong to. */
const MAX_ACCESSES = 256;
/** Stands for the access of another node, which no client has. */
const OTHER_NODE = 'node';
const NO_LIMIT = 2 ** 31 - 1;

/**
 * Lets the core publish runs of plain events by itself. Once the handler has checked and published an event, its route
 * goes into a cache in the core, which then publishes the connection's next events for as long as it knows their routes.
 * The first one that it does not know goes to the handler as usual, so order and errors stay the same. Batches of events
 * from other nodes take the same way.
 */
export class EventForwarder {
  readonly #parts: NodeParts;
  readonly #audiences: Audiences;
  readonly #staysOnNode: () => boolean;
  /** The numbers by which the cached routes name the access that may use them. */
  readonly #accesses = new Map<Access | typeof OTHER_NODE, number>();
  /** The `Audiences.revision` of the cached routes. */
  #revision = 0;
  /** The events that forwarding has saved, less the cost of its calls. It runs out when names seldom repeat. */
  #credit = MAX_CREDIT;
  #skipped = 0;

  /** `staysOnNode` says that no other node or edge could want an event. */
  constructor(parts: NodeParts, audiences: Audiences, staysOnNode: () => boolean) {
    this.#parts = parts;
    this.#audiences = audiences;
    this.#staysOnNode = staysOnNode;
  }

  /** Whether to call `forwardAfter` for the event that has just been published. */
  isWorthTrying(connection: Connection, event: MessageReader): boolean {
    const { core, dispatcher } = this.#parts;
    if (this.#isResting()) return false;
    // A rate limiter, and an operator who watches the busiest names, must see each message.
    return (
      core.isFollowedBy(event, CALL_COST) && !connection.rateLimiter && !dispatcher.onMessage && this.#staysOnNode()
    );
  }

  /** The connection's access must allow every event of that name, and subscribers must get such events unchanged. */
  forwardAfter(connection: Connection, event: MessageReader, route: readonly number[], valueBytes: number): void {
    const { core } = this.#parts;
    const access = this.#numberOf(connection.access);
    core.commands.cacheRoute(event, access, valueBytes, route);
    const { count, bytes } = core.forward(access);
    connection.messagesIn += count;
    connection.bytesIn += bytes;
    this.#account(count);
  }

  /** For a batch of events that another node has checked, whose current one has just been published to `route`. */
  forwardRestOf(batch: MessageReader, route: readonly number[]): void {
    const size = batch.end - batch.start;
    if (batch.bytes.length - batch.end < CALL_COST * size || this.#isResting()) return;
    const { core } = this.#parts;
    const access = this.#numberOf(OTHER_NODE);
    core.commands.cacheRoute(batch, access, NO_LIMIT, route);
    this.#account(Math.ceil(core.forwardBatch(batch, access) / size));
  }

  #isResting(): boolean {
    return this.#credit < 0 && ++this.#skipped % SAMPLE_EVERY > 0;
  }

  #account(forwarded: number): void {
    this.#credit = Math.max(-1, Math.min(this.#credit + forwarded - CALL_COST, MAX_CREDIT));
  }

  /** Also empties the cache if its routes may have changed. */
  #numberOf(access: Access | typeof OTHER_NODE): number {
    const accesses = this.#accesses;
    if (this.#revision !== this.#audiences.revision || accesses.size === MAX_ACCESSES) {
      this.#revision = this.#audiences.revision;
      this.#parts.core.commands.clearRoutes();
      accesses.clear();
    }
    if (!accesses.has(access)) accesses.set(access, accesses.size);
    return accesses.get(access)!;
  }
}
