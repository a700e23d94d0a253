import { MillraceError } from '../../../protocol/errors.ts';
import { decodeUpdate, UPDATE_TYPES } from '../../../protocol/record-copy.ts';
import type { BrokerListener } from '../../adapters/broker.ts';
import { UpstreamBroker } from '../../adapters/upstream/broker.ts';
import type { Uplink } from '../../adapters/upstream/uplink.ts';
import type {
  BarrierCallback,
  LastKnownRecords,
  RecordAdapter,
  RecordSink,
  RecordSnapshot,
  Scan,
  ScanCallback,
  ScanPage,
  StateCallback,
  Transaction,
  TransactionListener,
  Write,
} from './adapter.ts';
import { RecordCache } from './upstream/cache.ts';
import { LinkShare } from './upstream/link-share.ts';
import { OriginReads } from './upstream/reads.ts';
import { TransactionRequest } from './upstream/transactions.ts';
import { UpstreamWrites } from './upstream/writes.ts';

interface SharedRead {
  readonly callbacks: StateCallback[];
  readonly connection: object | undefined;
}

/** The reads of one loop turn that the edge's caches may be able to answer. */
interface ReadBatch {
  /** By name. Should the origin have to be asked, that counts as a read of the first connection that wanted it. */
  readonly reads: Map<string, SharedRead>;
  readonly scans: { readonly scan: Scan; readonly done: ScanCallback }[];
}

/**
 * Records on an edge. It relays the origin's changes as they are, sends writes up, and answers reads from its caches.
 * The reads of a turn first wait for one barrier, an empty round trip, so that a result is never older than a write
 * that was confirmed anywhere before the read. If the answer says that a cache may hold an expired record, they go on to
 * the origin.
 */
export class UpstreamRecords implements RecordAdapter {
  readonly mayRepeatWrites = true;
  readonly writeShare: LinkShare;
  readonly lastKnown: LastKnownRecords = {
    read: (name) => (this.#writes.hasRepeats(name) ? undefined : this.#readCached(name, false)),
    scan: (scan) => this.#scanCached(scan, false),
  };

  readonly #broker: UpstreamBroker<RecordCache>;
  readonly #reads: OriginReads;
  readonly #writes: UpstreamWrites;
  #sink!: RecordSink;
  #batch: ReadBatch | undefined;

  constructor(uplink: Uplink, cacheBytes: number, valueBytes: number) {
    const budget = { bytes: cacheBytes };
    this.writeShare = new LinkShare(uplink.requests);
    this.#reads = new OriginReads(uplink.requests);
    this.#broker = new UpstreamBroker((selector) => new RecordCache(uplink, selector, this.#reads, budget));
    this.#writes = new UpstreamWrites(uplink, valueBytes, (name, version, isRepeat) => {
      for (const cache of this.#cachesOf(name)) cache.onWriteConfirmed(name, version, isRepeat);
    });
    uplink.groups.around = (handle) => this.#sink.deliverTogether(handle);
    // A `Snapshot` stands in for the changes that a slow edge has skipped. Its clients take it in the same way.
    for (const type of UPDATE_TYPES) {
      uplink.route(type, (message) => {
        const update = decodeUpdate(message);
        for (const cache of this.#cachesOf(update.name)) cache.receive(update, message);
        this.#sink.deliver(update.name, message);
      });
    }
  }

  deliverTo(sink: RecordSink): void {
    this.#sink = sink;
  }

  subscribe(selector: string, listener: BrokerListener): () => void {
    return this.#broker.subscribe(selector, listener);
  }

  write(write: Write): void {
    this.#writes.add(write);
  }

  transact(transaction: Transaction, listener: TransactionListener): void {
    new TransactionRequest(this.#writes, transaction, listener).start();
  }

  read(name: string, done: StateCallback, connection?: object): void {
    this.#writes.afterWrites(name, connection, () => {
      if (this.#cachesOf(name).length === 0) return this.#reads.read(name, done, connection);
      const { reads } = this.#openBatch();
      const others = reads.get(name);
      if (others) others.callbacks.push(done);
      else reads.set(name, { callbacks: [done], connection });
    });
  }

  scan(scan: Scan, done: ScanCallback): void {
    if (this.#broker.subscriptions.get(scan.selector)) this.#openBatch().scans.push({ scan, done });
    else this.#reads.scan(scan, done);
  }

  barrier(done: BarrierCallback): void {
    this.#reads.barrier(done);
  }

  #openBatch(): ReadBatch {
    if (this.#batch) return this.#batch;
    const batch: ReadBatch = (this.#batch = { reads: new Map(), scans: [] });
    queueMicrotask(() => {
      this.#batch = undefined;
      this.#reads.barrier((error, isExpiryBehind) => {
        for (const [name, read] of batch.reads) {
          this.#answerRead(name, read, error ?? (isExpiryBehind ? undefined : this.#readCached(name, true)));
        }
        for (const { scan, done } of batch.scans) {
          const known = error ?? (isExpiryBehind ? undefined : this.#scanCached(scan, true));
          if (known) done(known);
          else this.#reads.scan(scan, done);
        }
      });
    });
    return batch;
  }

  /** Asks the origin unless the result is `known`. */
  #answerRead(
    name: string,
    { callbacks, connection }: SharedRead,
    known: RecordSnapshot | MillraceError | undefined,
  ): void {
    const answerAll: StateCallback = (state) => callbacks.forEach((done) => done(state));
    if (known) return answerAll(known);
    const onState: StateCallback = (state) => {
      if (!(state instanceof MillraceError)) for (const cache of this.#cachesOf(name)) cache.put(name, state);
      answerAll(state);
    };
    this.#reads.read(name, onState, connection);
  }

  /** Uses only the caches that are live, or only those that are stale. */
  #readCached(name: string, isLive: boolean): RecordSnapshot | undefined {
    for (const cache of this.#cachesOf(name)) {
      const state = cache.isLive === isLive ? cache.read(name) : undefined;
      if (state) return state;
    }
    return undefined;
  }

  #scanCached(scan: Scan, isLive: boolean): ScanPage | MillraceError | undefined {
    const cache = this.#broker.subscriptions.get(scan.selector);
    return cache?.isLive === isLive ? cache.scan(scan) : undefined;
  }

  #cachesOf(name: string): RecordCache[] {
    return this.#broker.subscriptions.match(name);
  }
}
