import type { Config } from '../config/config.ts';
import { ChangeReader } from '../features/changes/reader.ts';
import { LocalEvents } from '../features/events/local.ts';
import { LocalListen } from '../features/listen/local.ts';
import { LocalRevocations } from '../features/logins/local.ts';
import { LocalPresence } from '../features/presence/local.ts';
import { LocalRecords } from '../features/records/local.ts';
import { LocalRpc } from '../features/rpc/local.ts';
import type { Log } from '../support/log.ts';
import type { Adapter } from './adapter.ts';
import { openStore } from './local-store.ts';

/** The adapter of a standalone node. */
export async function openLocalAdapter(config: Config, log: Log): Promise<Adapter> {
  const isPersistent = (name: string): boolean => config.topics.settingsOf(name).persist;
  const { repeatMs } = config.limits;
  const store = await openStore({
    data: config.data,
    isPersistent,
    topics: config.topics,
    repeatMs,
    graceMs: repeatMs,
    log,
  });
  const records = new LocalRecords(store.records, config);
  const changes = new ChangeReader(
    { logs: [{ log: store.records.changeLog, records }], logsOf: () => [0] },
    config.topics,
    store.failures,
    true,
  );
  return {
    events: new LocalEvents(),
    revocations: new LocalRevocations(),
    history: store.history,
    records,
    changes,
    rpc: new LocalRpc(),
    presence: new LocalPresence(),
    listen: { event: new LocalListen(log), record: new LocalListen(log) },
    now: () => store.records.now(),
    health: () => ({ isBusUp: true, isStoreWritable: store.isWritable() }),
    async close() {
      changes.close();
      await store.history.close();
      await records.close();
    },
  };
}
