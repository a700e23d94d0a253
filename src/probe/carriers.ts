// The two ways that a probe's messages travel.

import type { Client, Handle } from '../client/index.ts';
import type { Load } from './settings.ts';

/** The run, the provider's place in it, the message's number from 0, and when it was due to be sent. */
export type Stamp = readonly [run: number, provider: number, number: number, dueAt: number];

export interface Carrier {
  /** About what a value takes without its filler. */
  readonly stampBytes: number;
  send(client: Client, name: string, stamp: Stamp, filler: string): void;
  /** Others may use the same names, so `onStamp` must be ready for anything. */
  hold(client: Client, selector: string, onStamp: (stamp: unknown) => void): Handle;
}

export const CARRIERS: Record<Load['kind'], Carrier> = {
  event: {
    stampBytes: 25,
    send: (client, name, stamp, filler) => client.events.emit(name, [stamp, filler]),
    hold: (client, selector, onStamp) =>
      client.events.subscribe<unknown[] | null>(selector, (data) => onStamp(data?.[0])),
  },
  // Whole values of which only the stamp changes, which leaves it to the node to find the delta.
  record: {
    stampBytes: 38,
    send: (client, name, stamp, filler) => void client.records.set(name, { stamp, filler }),
    hold: (client, selector, onStamp) =>
      client.records.watch<{ stamp?: unknown } | null>(selector, (value) => onStamp(value?.stamp)),
  },
};
