/** Replies smaller than this are not counted: a socket takes them at once, or stops reading further requests. */
export const COUNTED_REPLY_BYTES = 16 * 1024;

/** The requests of one user that are being handled may take this part of the budget, so that others' still fit. */
const USER_SHARE = 3 / 4;

/** So many users stay in the table while they hold nothing. A small `Map` makes a new table at nearly every deletion. */
const KEPT_USERS = 16;

/** A body that is still arriving, the unread replies of one socket, or what a backup has yet to send. */
export interface Holder {
  /** Drops what it holds: refuses the body, or closes the socket. */
  cutOff(): void;
}

interface Holding {
  readonly kind: 'upload' | 'replies';
  bytes: number;
  /** When the upload began, or when the socket last took a reply. */
  since: number;
}

/**
 * Keeps request bodies and unread replies within `limits.bufferedBytes`. Past it, the uploads and sockets that have held
 * most for longest are cut off. What is reserved for requests that are being handled cannot be taken back.
 */
export class HttpBudget {
  readonly #maxBytes: number;
  readonly #onCutOff: (kind: Holding['kind']) => void;
  readonly #holders = new Map<Holder, Holding>();
  readonly #reservedByUser = new Map<string, number>();
  #heldBytes = 0;
  #reservedBytes = 0;

  constructor(maxBytes: number, onCutOff: (kind: Holding['kind']) => void) {
    this.#maxBytes = maxBytes;
    this.#onCutOff = onCutOff;
  }

  /**
   * Counts the memory of a request that is being handled, until `release`. Returns false instead if it cannot fit, or if
   * the user's other requests leave too little of their share.
   */
  reserve(userId: string, bytes: number): boolean {
    const own = this.#reservedByUser.get(userId) ?? 0;
    if (bytes > this.#room || (own > 0 && own + bytes > USER_SHARE * this.#maxBytes)) return false;
    if (bytes > 0) this.#reservedByUser.set(userId, own + bytes);
    this.#reservedBytes += bytes;
    this.#makeRoom();
    return true;
  }

  release(userId: string, bytes: number): void {
    if (bytes === 0) return;
    const own = this.#reservedByUser.get(userId)! - bytes;
    if (own > 0 || this.#reservedByUser.size <= KEPT_USERS) this.#reservedByUser.set(userId, own);
    else this.#reservedByUser.delete(userId);
    this.#reservedBytes -= bytes;
  }

  /** Counts a part of a body until `remove`. Returns false if the body has to be refused. */
  addChunk(upload: Holder, bytes: number): boolean {
    const held = this.#holdingOf(upload, 'upload');
    // Nobody else is cut off for a body that would not fit even then.
    if (held.bytes + bytes > this.#room) {
      this.remove(upload);
      return false;
    }
    held.bytes += bytes;
    this.#heldBytes += bytes;
    this.#makeRoom();
    return this.#holders.has(upload);
  }

  /** Counts a reply until `remove`. A holder's first reply is always let through. */
  addReply(holder: Holder, bytes: number): void {
    const held = this.#holdingOf(holder, 'replies');
    const isFirst = held.bytes === 0;
    held.bytes += bytes;
    this.#heldBytes += bytes;
    this.#makeRoom(isFirst ? holder : undefined);
  }

  /** The socket has taken a reply of `bytes`. Without `bytes`, it has closed or the upload has ended. */
  remove(holder: Holder, bytes = Infinity): void {
    const held = this.#holders.get(holder);
    if (!held) return;
    const freed = Math.min(bytes, held.bytes);
    this.#heldBytes -= freed;
    held.bytes -= freed;
    if (held.bytes === 0) this.#holders.delete(holder);
    else held.since = performance.now();
  }

  /** What the holders may have together. */
  get #room(): number {
    return this.#maxBytes - this.#reservedBytes;
  }

  #holdingOf(holder: Holder, kind: Holding['kind']): Holding {
    let held = this.#holders.get(holder);
    if (!held) this.#holders.set(holder, (held = { kind, bytes: 0, since: performance.now() }));
    return held;
  }

  /** Goes down to three quarters of the room, so that the search is rarely needed. The last holder stays if it fits. */
  #makeRoom(spared?: Holder): void {
    if (this.#heldBytes <= this.#room) return;
    const now = performance.now();
    const holders = Array.from(this.#holders, ([holder, { kind, bytes, since }]) => ({
      holder,
      kind,
      cost: holder === spared ? -1 : bytes * (now - since),
    })).toSorted((one, other) => other.cost - one.cost);
    for (const { holder, kind } of holders) {
      const isLast = holder === holders.at(-1)!.holder;
      if (holder === spared || this.#heldBytes <= (isLast ? 1 : 0.75) * this.#room) return;
      this.remove(holder);
      holder.cutOff();
      this.#onCutOff(kind);
    }
  }
}
