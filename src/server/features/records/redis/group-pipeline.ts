import { MillraceError } from '../../../../protocol/errors.ts';
import { MessageReader } from '../../../../protocol/message-reader.ts';
import { StoreReadError } from '../../../adapters/read-failures.ts';
import type { Config } from '../../../config/config.ts';
import type {
  BarrierCallback,
  RecordSink,
  Scan,
  ScanCallback,
  StateCallback,
  Transaction,
  TransactionListener,
  Write,
} from '../adapter.ts';
import { ExpiringPipeline } from '../pipeline/expiry.ts';
import { WITH_TRANSACTIONS } from './commit-call.ts';
import { EXPIRY_MESSAGE } from './layout.ts';
import { redisUnreachable } from './scanner.ts';
import { OUTAGE_PAUSE_MS, type RedisRecordStore } from './store.ts';

/** The write pipeline of one group of shards. Its sink gets other nodes' changes too, in one order with its own. */
export class GroupPipeline extends ExpiringPipeline {
  readonly store: RedisRecordStore;
  readonly #outageMs: number;
  readonly #barriers = new Set<BarrierCallback>();
  #sink: RecordSink | undefined;

  constructor(store: RedisRecordStore, config: Config) {
    super(store, config);
    this.store = store;
    store.listener = this;
    this.#outageMs = config.limits.outageMs;
    // The subscribers must hear that they are stale before a barrier ends.
    store.bus.listen({ onDown: () => queueMicrotask(() => this.#barriers.forEach((pass) => pass(undefined, false))) });
  }

  override deliverTo(sink: RecordSink): void {
    super.deliverTo(sink);
    this.#sink = sink;
  }

  override write(write: Write): void {
    super.write(write);
    this.store.onRequest(write.name, false);
  }

  override transact(transaction: Transaction, listener: TransactionListener): void {
    super.transact(transaction, listener);
    this.store.onRequest((transaction.writes[0] ?? transaction.reads[0])?.name ?? '', false);
  }

  override read(name: string, done: StateCallback, connection?: object): void {
    super.read(name, done, connection);
    this.store.onRequest(name, true);
  }

  override scan(scan: Scan, done: ScanCallback): void {
    const attempt = (then: ScanCallback): void => {
      super.scan(scan, then);
      this.store.onRequest(scan.selector, true);
    };
    scanThroughOutage([this.store], scan, this.#outageMs, attempt, done);
  }

  /** Like `barrier`, but it ends without Redis once this node has no live subscription in the group. */
  barrierWhileLive(done: BarrierCallback): void {
    const { bus, interests } = this.store;
    if (!bus.isUp || interests.isEmpty) return queueMicrotask(() => done(undefined, false));
    const pass: BarrierCallback = (...result) => {
      if (this.#barriers.delete(pass)) done(...result);
    };
    this.#barriers.add(pass);
    this.barrier(pass);
  }

  /** Takes what one run of lua/commit.lua has sent to this node. */
  onMessage({ buffer, byteOffset, length }: Buffer): void {
    const message = new Uint8Array(buffer, byteOffset, length);
    if (message[0] === WITH_TRANSACTIONS) this.#sink!.deliverTogether(() => this.#deliver(message.subarray(1)));
    else this.#deliver(message.subarray(1));
  }

  #deliver(changes: Uint8Array): undefined {
    let expiry: { name: string; time: number } | undefined;
    for (const change = new MessageReader(changes); change.next();) {
      const name = change.string();
      if (change.type === EXPIRY_MESSAGE) {
        expiry = { name, time: change.uint() };
        continue;
      }
      const { bytes, start, end } = change;
      this.#sink!.deliver(name, expiry?.name === name ? { bytes, start, end, expiresAt: expiry.time } : change);
    }
  }
}

/**
 * While Redis is out of reach, a scan is tried again for `outageMs`, as a write is. Scans run one at a time, so it waits
 * for Redis out here, where it holds up no other.
 */
export function scanThroughOutage(
  stores: readonly RedisRecordStore[],
  { selector }: Scan,
  outageMs: number,
  attempt: (done: ScanCallback) => void,
  done: ScanCallback,
): void {
  const deadline = performance.now() + outageMs;
  const onResult: ScanCallback = (page) => {
    const isOutage = page instanceof MillraceError && !(page instanceof StoreReadError);
    if (isOutage && performance.now() < deadline) setTimeout(tryOnce, OUTAGE_PAUSE_MS).unref();
    else done(page);
  };
  const tryOnce = (): void => {
    if (stores.every(({ bus }) => bus.isUp)) attempt(onResult);
    else queueMicrotask(() => onResult(redisUnreachable(selector)));
  };
  tryOnce();
}
