import type { Config } from '../../config/config.ts';
import type { RecordStore } from '../ledger/store.ts';
import { Bus } from './bus.ts';
import { Lease, type LeaseLog } from './lease.ts';
import { RedisRecordStore } from './record-store.ts';

/** Runs `work` on what a cluster stores, as a member that has no clients. The cluster's nodes may be running. */
export async function withRedisStore<Result>(
  { redis, prefix, limits }: Config,
  log: LeaseLog,
  mustExist: boolean,
  work: (store: RecordStore) => Promise<Result>,
): Promise<Result> {
  const bus = new Bus(prefix);
  const lease = new Lease(bus, redis!, log);
  await lease.take({ mustExist });
  try {
    return await work(new RedisRecordStore(bus, limits.repeatMs));
  } finally {
    await lease.giveUp(0);
  }
}
