import type { Backbone } from '../backbone.ts';
import { LocalEvents } from './events.ts';
import { LocalPresence } from './presence.ts';
import { LocalRpc } from './rpc.ts';

/** The backbone of a node that stands alone. */
export async function openLocalBackbone(): Promise<Backbone> {
  return { events: new LocalEvents(), rpc: new LocalRpc(), presence: new LocalPresence(), async close() {} };
}
