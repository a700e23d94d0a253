import { MillraceError, quote } from '../../../../protocol/errors.ts';
import { ReadFailures } from '../../../adapters/read-failures.ts';
import type { Cluster } from '../../../adapters/redis/cluster.ts';
import { historyShardOf, recordShardOf, recordShardsOf, ALL_SHARDS } from '../../../adapters/shards.ts';
import type { Topics } from '../../../config/topics.ts';
import type { Scan, ScanCallback, Transaction } from '../adapter.ts';
import { SlowLoads } from '../pipeline/slow-loads.ts';
import { maxCommitBytes, type Commit, type CommitOutcome, type Entry } from '../pipeline/store.ts';
import { EntryCache } from './entry-cache.ts';
import { Scanner } from './scanner.ts';
import { RedisRecordStore } from './store.ts';

/**
 * All the records in Redis: a store for each group of shards, which is one on a single primary. This says which has a
 * name. For export and import it also stands in for a single store, whose commits each keep to one record.
 */
export class RedisRecordStores {
  readonly all: readonly RedisRecordStore[];
  readonly scanner: Scanner;
  readonly changeLog = {
    reset: async (): Promise<void> => {
      await Promise.all(this.all.map(({ changeLog }) => changeLog.reset()));
    },
  };

  readonly #topics: Topics;
  readonly #isSharded: boolean;
  /** By shard, the place of its store in `all`. */
  readonly #places: readonly number[];
  readonly #allPlaces: readonly number[];

  constructor(cluster: Cluster, logError: (message: string) => void) {
    const { config, groups } = cluster;
    const failures = new ReadFailures('Redis', logError);
    const cache = new EntryCache(maxCommitBytes(config.limits));
    this.scanner = new Scanner(failures, cache);
    const parts = { config, failures, cache, loads: new SlowLoads(), scanner: this.scanner };
    this.all = groups.map((group) => new RedisRecordStore(group, parts));
    this.#topics = config.topics;
    this.#isSharded = cluster.isSharded;
    this.#places = ALL_SHARDS.map((shard) => groups.indexOf(cluster.groupOf(shard)));
    this.#allPlaces = [...groups.keys()];
  }

  /** The place in `all` of the store that has a record. */
  placeOf(name: string): number {
    return this.#isSharded ? this.#places[recordShardOf(name, this.#topics)]! : 0;
  }

  /** The places of the stores that can have records under a selector, in order. */
  placesOf(selector: string): readonly number[] {
    const shards = this.#isSharded ? recordShardsOf(selector, this.#topics) : ALL_SHARDS;
    if (shards === ALL_SHARDS) return this.#allPlaces;
    return [...new Set(shards.map((shard) => this.#places[shard]!))].sort((one, other) => one - other);
  }

  /**
   * The place of the store that a transaction goes to. On Redis Cluster it is refused unless it keeps to one partition,
   * even if its partitions happen to share a store, so that it does not work for some names and fail for others.
   */
  placeOfTransaction({ reads, writes, recordCount, events }: Transaction): number | MillraceError {
    if (!this.#isSharded) return 0;
    const topics = this.#topics;
    const records = [...writes.slice(0, recordCount), ...reads].map(({ name }) => name);
    const emits = events.flatMap(({ name }) => (topics.settingsOf(name).history ? name : []));
    const partitions = [
      ...records.map((name) => topics.partitionOf(name) ?? name),
      // Without a setting, history is kept by first segment. No name or label ends up as one of these.
      ...emits.map((name) => topics.partitionOf(name) ?? `*${name.split('/', 1)[0]}`),
    ];
    const stray = partitions.findIndex((partition) => partition !== partitions[0]);
    if (stray >= 0) return crossPartition(records[0] ?? emits[0]!, [...records, ...emits][stray]!);
    if (records.length === 0 && emits.length > 0) return this.#places[historyShardOf(emits[0]!, topics)]!;
    return this.placeOf(records[0] ?? writes[0]?.name ?? '');
  }

  now(): number {
    return this.all[0]!.now();
  }

  peek(name: string): Entry {
    return this.all[this.placeOf(name)]!.peek(name);
  }

  commit(commits: readonly Commit[], done: (outcomes: readonly CommitOutcome[]) => void): void {
    const places = commits.map((commit) => this.placeOf(commit[0]!.name));
    const outcomes: CommitOutcome[] = [];
    let unanswered = this.all.length;
    for (const [place, store] of this.all.entries()) {
      const indexes = [...places.keys()].filter((index) => places[index] === place);
      store.commit(
        indexes.map((index) => commits[index]!),
        (own) => {
          indexes.forEach((index, at) => (outcomes[index] = own[at]));
          if (--unanswered === 0) done(outcomes);
        },
      );
    }
  }

  scan(scan: Scan, done: ScanCallback): void {
    const stores = this.placesOf(scan.selector).map((place) => this.all[place]!);
    this.scanner.scan(stores, scan, done);
  }

  async close(): Promise<void> {
    await Promise.all(this.all.map((store) => store.close()));
  }
}

function crossPartition(first: string, stray: string): MillraceError {
  const problem = `On Redis Cluster a transaction must keep to one partition, and ${quote(stray)} is not in that of ${quote(first)}`;
  return new MillraceError('CROSS_PARTITION', `${problem}: give them the same "partition" in the option "topics"`, {
    topic: stray,
  });
}
