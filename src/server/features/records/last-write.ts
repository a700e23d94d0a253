/**
 * The last write that one writer made under one name, by which a write that is sent again is told from a new one. A
 * store keeps it for at least `limits.repeatMs`, whatever becomes of the record and however many others write.
 */
export interface LastWrite {
  /** 16 characters of base64url, which identify the user and the client together. */
  readonly writerId: string;
  /** The write's id and the version that it made, or both 0 if the writer has only been refused. */
  readonly id: number;
  readonly version: number;
  /** Counts the writer's connections. Writes that came over an earlier connection than this are skipped. */
  readonly epoch: number;
  /** The id of a later write that was refused when it was sent again, or 0. No sending of it in this epoch is applied. */
  readonly refusedId: number;
}

/**
 * A writer that stands for an idempotency key has one write, and no connections to count. Its epoch is a fingerprint of
 * the request, which is at least this. A repeat must have the same one.
 */
export const FIRST_FINGERPRINT = 2 ** 48;

/** The stored form is four little-endian doubles. The data folder and Redis both use it, and the writer is not in it. */
export const LAST_WRITE_BYTES = 32;

export function encodeLastWrite({ id, version, epoch, refusedId }: LastWrite, to: Buffer, at: number): Buffer {
  to.writeDoubleLE(id, at);
  to.writeDoubleLE(version, at + 8);
  to.writeDoubleLE(epoch, at + 16);
  to.writeDoubleLE(refusedId, at + 24);
  return to;
}

export function decodeLastWrite(writerId: string, from: Buffer, at: number): LastWrite {
  return {
    writerId,
    id: from.readDoubleLE(at),
    version: from.readDoubleLE(at + 8),
    epoch: from.readDoubleLE(at + 16),
    refusedId: from.readDoubleLE(at + 24),
  };
}

/**
 * Decides where an update's last writes go. A record's head keeps the newest, so that a record with one writer needs
 * nothing else. The one that the head had goes with the others, unless its writer has written again.
 */
export function placeLastWrites(
  wasInHead: LastWrite | undefined,
  lastWrites: readonly LastWrite[],
  hasHead: boolean,
): { inHead: LastWrite | undefined; others: readonly LastWrite[] } {
  const isReplaced = !wasInHead || lastWrites.some(({ writerId }) => writerId === wasInHead.writerId);
  const all = isReplaced ? lastWrites : [wasInHead, ...lastWrites];
  return hasHead ? { inHead: all.at(-1), others: all.slice(0, -1) } : { inHead: undefined, others: all };
}
