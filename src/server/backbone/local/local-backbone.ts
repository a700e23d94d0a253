import type { Backbone } from '../backbone.ts';
import { LocalEvents } from './events.ts';

/** The backbone of a node that stands alone. */
export async function openLocalBackbone(): Promise<Backbone> {
  return { events: new LocalEvents(), async close() {} };
}
