// A log of events or of changes begins a new epoch whenever its numbers may come to mean something else, as after a
// restart. It remembers where its past epochs ended, and so can tell whether a position is part of its past.
// redis/epochs.lua does the same for a cluster.

import { randomInt } from 'node:crypto';

const MAX_EPOCHS = 256;

/** Oldest first, each with the log's last number before it began. This is a stored format. */
export type Epochs = readonly (readonly [epoch: number, start: number])[];

export function randomEpoch(): number {
  return randomInt(1, 2 ** 32);
}

/** Adds an epoch that begins after the number `head`. */
export function withNewEpoch(epochs: Epochs, head: number): Epochs {
  return [...epochs.slice(1 - MAX_EPOCHS), [randomEpoch(), head]];
}

/** The last number that a position in `epoch` can have, or nothing if the log has not had that epoch. */
export function endOfEpoch(epochs: Epochs, epoch: number, head: number): number | undefined {
  const index = epochs.findIndex(([each]) => each === epoch);
  return index < 0 ? undefined : (epochs[index + 1]?.[1] ?? head);
}
