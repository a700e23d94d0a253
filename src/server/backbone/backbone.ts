import type { EventBackbone } from './events.ts';

/** All that a node shares with other nodes or keeps beyond its own life. Features know these interfaces and no more. */
export interface Backbone {
  readonly events: EventBackbone;
  close(): Promise<void>;
}
