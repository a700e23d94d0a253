import { NODE_ID_BYTES, type Bus, type ChannelListener } from './bus.ts';
import { Parts } from './parts.ts';

/** When Redis has lost its data, the other nodes get this long to claim again before what they held counts as gone. */
const RECLAIM_MS = 2500;

export interface BoardFollower {
  /** `node` holds `field` with `value`, which may be kept, or without it no longer does. It may repeat what is known. */
  onChange(field: string, node: string, value: Buffer | undefined): void;
  /** The changes so far add up to the whole board, and the rest follow as they happen. */
  onLive?(): void;
  onStale?(): void;
}

/** The key in a field that `Claims.share` made. */
export function keyOf(field: string): string {
  return field.slice(NODE_ID_BYTES);
}

/** Reads the boards on which nodes put their claims, this node's included. */
export class Boards {
  readonly #bus: Bus;
  readonly #copies = new Set<BoardCopy>();
  #reclaimedAt = 0;

  constructor(bus: Bus) {
    this.#bus = bus;
    bus.listen({
      onUp: (isNewLease) => {
        if (isNewLease) this.#reclaimedAt = performance.now() + RECLAIM_MS;
      },
      onDown: () => {
        for (const copy of this.#copies) copy.onDown();
      },
    });
  }

  /** Returns a function that stops following. A board has one follower at a time. */
  follow(board: string, follower: BoardFollower): () => void {
    const copy = new BoardCopy(this.#bus, board, follower, () => this.#reclaimedAt - performance.now());
    this.#copies.add(copy);
    const unsubscribe = this.#bus.subscribe(`board:${board}`, copy);
    return () => {
      this.#copies.delete(copy);
      copy.stop();
      unsubscribe();
    };
  }
}

/** Subscribes first and then reads the board a page at a time. Pages and changes come in one order, so the two add up. */
class BoardCopy implements ChannelListener {
  readonly #bus: Bus;
  readonly #board: string;
  readonly #follower: BoardFollower;
  readonly #reclaimMs: () => number;
  /** Who holds each field. */
  readonly #holders = new Map<string, string>();
  /** The fields known from before a break that Redis has not shown since. */
  #unseen = new Set<string>();
  #timer: NodeJS.Timeout | undefined;
  #isLive = false;
  #isStopped = false;

  constructor(bus: Bus, board: string, follower: BoardFollower, reclaimMs: () => number) {
    this.#bus = bus;
    this.#board = board;
    this.#follower = follower;
    this.#reclaimMs = reclaimMs;
  }

  onMessage(changes: Buffer): void {
    this.#apply(new Parts(changes));
  }

  onSubscribed(): void {
    this.#read('0');
  }

  onDown(): void {
    clearTimeout(this.#timer);
    this.#unseen = new Set(this.#holders.keys());
    if (this.#isLive) this.#follower.onStale?.();
    this.#isLive = false;
  }

  stop(): void {
    clearTimeout(this.#timer);
    this.#isStopped = true;
  }

  #read(cursor: string): void {
    this.#bus.run('read-board', [this.#board, cursor], (parts) => {
      if (!parts || this.#isStopped) return;
      const next = parts.text();
      this.#apply(parts);
      if (next !== '0') return this.#read(next);

      const waitMs = this.#unseen.size > 0 ? this.#reclaimMs() : 0;
      if (waitMs > 0) this.#timer = setTimeout(() => this.#dropUnseen(), waitMs);
      else this.#dropUnseen();
      this.#isLive = true;
      if (!this.#isStopped) this.#follower.onLive?.();
    });
  }

  #apply(changes: Parts): void {
    while (changes.hasMore) this.#set(changes.text(), changes.bytes());
  }

  #dropUnseen(): void {
    for (const field of this.#unseen) this.#set(field, undefined);
  }

  #set(field: string, claim: Buffer | undefined): void {
    if (this.#isStopped) return;
    this.#unseen.delete(field);
    if (claim?.length) {
      const node = claim.toString('latin1', 0, NODE_ID_BYTES);
      this.#holders.set(field, node);
      this.#follower.onChange(field, node, Buffer.from(claim.subarray(NODE_ID_BYTES)));
    } else {
      const node = this.#holders.get(field);
      if (this.#holders.delete(field)) this.#follower.onChange(field, node!, undefined);
    }
  }
}
