import type { Config } from '../../config/config.ts';
import type { Log } from '../../support/log.ts';
import type { Backbone } from '../backbone.ts';
import { LocalEvents } from './events.ts';
import { LocalListen } from './listen.ts';
import { openStore } from './open-store.ts';
import { LocalPresence } from './presence.ts';
import { LocalRecords } from './records.ts';
import { LocalRevocations } from './revocations.ts';
import { LocalRpc } from './rpc.ts';

/** The backbone of a node that stands alone. */
export async function openLocalBackbone(config: Config, log: Log): Promise<Backbone> {
  const isPersistent = (name: string): boolean => config.topics.settingsOf(name).persist;
  const { repeatMs } = config.limits;
  const store = await openStore({ data: config.data, isPersistent, markMs: repeatMs, graceMs: repeatMs, log });
  const records = new LocalRecords(store.records, config);
  return {
    events: new LocalEvents(),
    revocations: new LocalRevocations(),
    history: store.history,
    records,
    rpc: new LocalRpc(),
    presence: new LocalPresence(),
    listen: { event: new LocalListen(), record: new LocalListen() },
    health: () => ({ isBusUp: true, isStoreWritable: store.isWritable() }),
    close: () => store.history.close().then(() => records.close()),
  };
}
