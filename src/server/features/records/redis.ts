import { MessageType } from '../../../protocol/codec.generated.ts';
import { MillraceError } from '../../../protocol/errors.ts';
import { MessageReader } from '../../../protocol/message-reader.ts';
import type { BrokerListener } from '../../adapters/broker.ts';
import { StoreReadError } from '../../adapters/read-failures.ts';
import { ShardBroker } from '../../adapters/redis/shard-broker.ts';
import type { Bus } from '../../adapters/redis/bus.ts';
import type { Cluster } from '../../adapters/redis/cluster.ts';
import { recordShardsOf } from '../../adapters/shards.ts';
import type { Log } from '../../support/log.ts';
import type {
  RecordAdapter,
  RecordSink,
  Scan,
  ScanCallback,
  StateCallback,
  Transaction,
  TransactionListener,
  Write,
} from './adapter.ts';
import type { ChangeLog } from './log/change-log.ts';
import { ExpiringPipeline } from './pipeline/expiry.ts';
import { EXPIRY_MESSAGE } from './redis/layout.ts';
import { redisUnreachable } from './redis/scanner.ts';
import { OUTAGE_PAUSE_MS, RedisRecordStore } from './redis/store.ts';

/**
 * Records in a cluster: the write pipeline on a store in Redis that all nodes share. Other nodes' changes come over the
 * bus, and the store's `ChangeStream` puts them in one order with the outcomes of this node's commits. Redis publishes
 * a change in the script that stores it, so no change is lost if a node dies.
 */
export class RedisRecords extends ExpiringPipeline implements RecordAdapter {
  readonly mayRepeatWrites = true;
  readonly changeLog: ChangeLog;

  readonly #bus: Bus;
  readonly #store: RedisRecordStore;
  readonly #broker: ShardBroker;
  readonly #outageMs: number;
  #sink!: RecordSink;

  constructor({ groups, config }: Cluster, log: Log) {
    const { bus, lease } = groups[0]!;
    const store = new RedisRecordStore(bus, config, (message) => log.error(message), lease);
    super(store, config);
    this.#bus = bus;
    this.#store = store;
    this.changeLog = store.changeLog;
    this.#broker = new ShardBroker(bus, recordShardsOf, (shard, onSubscribed) =>
      store.stream.open(shard, onSubscribed),
    );
    this.#outageMs = config.limits.outageMs;
    store.stream.listener = {
      onChanges: (changes) => this.#onChanges(changes),
      onCommitParts: (parts) => this.#sink.deliverTogether(() => parts.forEach((changes) => this.#onChanges(changes))),
      onGap: (shard) => this.#broker.reportGap(shard),
    };
  }

  override deliverTo(sink: RecordSink): void {
    super.deliverTo(sink);
    this.#sink = sink;
  }

  subscribe(selector: string, listener: BrokerListener): () => void {
    return this.#broker.subscribe(selector, listener);
  }

  override write(write: Write): void {
    super.write(write);
    this.#store.onRequest(write.name, false);
  }

  override transact(transaction: Transaction, listener: TransactionListener): void {
    super.transact(transaction, listener);
    this.#store.onRequest((transaction.writes[0] ?? transaction.reads[0])?.name ?? '', false);
  }

  override read(name: string, done: StateCallback, connection?: object): void {
    super.read(name, done, connection);
    this.#store.onRequest(name, true);
  }

  /** While Redis is out of reach, a scan is tried again for `limits.outageMs`, as a write is. */
  override scan(scan: Scan, done: ScanCallback): void {
    const deadline = performance.now() + this.#outageMs;
    const onResult: ScanCallback = (page) => {
      const isOutage = page instanceof MillraceError && !(page instanceof StoreReadError);
      if (isOutage && performance.now() < deadline) setTimeout(attempt, OUTAGE_PAUSE_MS).unref();
      else done(page);
    };
    // The pipeline runs one scan at a time, so a scan waits for Redis out here, where it holds up no other.
    const attempt = (): void => {
      if (!this.#bus.isUp) return queueMicrotask(() => onResult(redisUnreachable(scan.selector)));
      super.scan(scan, onResult);
      this.#store.onRequest(scan.selector, true);
    };
    attempt();
  }

  #onChanges({ buffer, byteOffset, length }: Buffer): void {
    let expiry: { name: string; time: number } | undefined;
    for (const change = new MessageReader(new Uint8Array(buffer, byteOffset, length)); change.next();) {
      if (change.type === MessageType.Begin) continue;
      const name = change.string();
      if (change.type === EXPIRY_MESSAGE) {
        expiry = { name, time: change.uint() };
        continue;
      }
      const expiresAt = expiry?.name === name ? expiry.time : 0;
      this.#store.scanner.lateRecords?.onChange(name, change, expiresAt);
      const { bytes, start, end } = change;
      this.#sink.deliver(name, expiresAt ? { bytes, start, end, expiresAt } : change);
    }
  }
}
