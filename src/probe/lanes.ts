// A provider deals its messages in turn to its lanes. A lane is one topic on one connection, which is what a node keeps
// in order, so a message's number tells its lane and its place there.

import { MillraceError } from '../protocol/errors.ts';
import type { Counts } from './records.ts';
import type { Load } from './settings.ts';

/** Bounds a subscriber's memory, at four bytes each. */
const MOST_LANES = 50_000_000;

/** Every topic and every connection has at least one. */
export function laneCountOf({ topics, connections }: Load): number {
  return Math.max(topics, connections);
}

/** The topics that one connection hears: `count` of them from `first` on, wrapping around at `of`. */
export interface Share {
  readonly first: number;
  readonly count: number;
  readonly of: number;
}

/** Throws if following these providers on so many topics in all would take too much memory. */
export function checkRoom(providers: readonly Load[], topics: number): void {
  if (providers.reduce((sum, provider) => sum + lanesPerTopicOf(provider) * topics, 0) <= MOST_LANES) return;
  const message = `One probe cannot check the order of more than ${MOST_LANES} streams: use fewer connections or topics`;
  throw new MillraceError('LIMIT_EXCEEDED', message);
}

/** Checks that one connection gets each of one provider's messages on its topics, once and in order. */
export class LaneCheck {
  readonly #topics: number;
  readonly #lanes: number;
  readonly #share: Share;
  /** For each lane that the connection hears, the place of the message that should come next. */
  readonly #next: Uint32Array;

  constructor(provider: Load, share: Share) {
    this.#topics = provider.topics;
    this.#lanes = laneCountOf(provider);
    this.#share = share;
    this.#next = new Uint32Array(share.count * lanesPerTopicOf(provider));
  }

  /** A message that is overtaken counts as lost when it is missed, and as reordered when it comes. */
  see(number: number, counts: Counts): void {
    const { first, count, of } = this.#share;
    const lane = number % this.#lanes;
    const topic = lane % this.#topics;
    const slot = (topic - first + of) % of;
    if (topic >= of || slot >= count) return;

    const index = Math.floor(lane / this.#topics) * count + slot;
    const skipped = Math.floor(number / this.#lanes) - this.#next[index]!;
    if (skipped < 0) {
      counts.reordered++;
    } else {
      counts.lost += skipped;
      this.#next[index]! += skipped + 1;
    }
  }

  /** How many have yet to come, if the provider has sent `sent` in all. */
  outstanding(sent: number): number {
    const { first, count, of } = this.#share;
    return this.#next.reduce((sum, next, index) => {
      const topic = (first + (index % count)) % of;
      const lane = Math.floor(index / count) * this.#topics + topic;
      if (topic >= this.#topics || lane >= this.#lanes) return sum;
      return sum + Math.max(0, Math.ceil((sent - lane) / this.#lanes) - next);
    }, 0);
  }
}

function lanesPerTopicOf(provider: Load): number {
  return Math.ceil(laneCountOf(provider) / provider.topics);
}
