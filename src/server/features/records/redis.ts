import { MillraceError } from '../../../protocol/errors.ts';
import type { BrokerListener } from '../../adapters/broker.ts';
import { RedisBroker } from '../../adapters/redis/broker.ts';
import type { Cluster } from '../../adapters/redis/cluster.ts';
import { interestOf } from '../../adapters/redis/interests.ts';
import { FairQueue } from '../../support/fair-queue.ts';
import type { Log } from '../../support/log.ts';
import type {
  BarrierCallback,
  RecordAdapter,
  RecordSink,
  Scan,
  ScanCallback,
  StateCallback,
  Transaction,
  TransactionListener,
  Write,
} from './adapter.ts';
import { scanLoaded, scanUnexpired } from './pipeline/expiry.ts';
import { GroupPipeline, scanThroughOutage } from './redis/group-pipeline.ts';
import { RedisRecordStores } from './redis/stores.ts';

/**
 * Records in a cluster. Each group of shards has a write pipeline of its own, so that on Redis Cluster no write waits for
 * another primary. Redis sends a change to the nodes that subscribe to it in the script that stores it, so no change is
 * lost if a node dies.
 */
export class RedisRecords implements RecordAdapter {
  readonly mayRepeatWrites = true;
  readonly stores: RedisRecordStores;
  /** One for each of the stores, in the same order. */
  readonly pipelines: readonly GroupPipeline[];

  readonly #broker: RedisBroker;
  readonly #outageMs: number;
  /** The scans that span groups. They run one at a time, like those in a pipeline. */
  readonly #scans = new FairQueue<{ scan: Scan; done: ScanCallback }>();
  #isScanning = false;

  constructor(cluster: Cluster, log: Log) {
    const { config } = cluster;
    const stores = (this.stores = new RedisRecordStores(cluster, (message) => log.error(message)));
    this.#outageMs = config.limits.outageMs;
    this.#broker = new RedisBroker((selector) => {
      const key = interestOf(selector);
      return stores.placesOf(selector).map((place) => [stores.all[place]!.interests, key]);
    }, log);
    this.pipelines = stores.all.map((store) => new GroupPipeline(store, config));
  }

  deliverTo(sink: RecordSink): void {
    const { scanner } = this.stores;
    for (const pipeline of this.pipelines) {
      pipeline.deliverTo({
        deliver(name, changes) {
          scanner.onChanges(pipeline.store, name, changes);
          sink.deliver(name, changes);
        },
        deliverTogether: (deliver) => sink.deliverTogether(deliver),
      });
    }
  }

  subscribe(selector: string, listener: BrokerListener): () => void {
    return this.#broker.subscribe(selector, listener);
  }

  write(write: Write): void {
    this.#pipelineOf(write.name).write(write);
  }

  transact(transaction: Transaction, listener: TransactionListener): void {
    const place = this.stores.placeOfTransaction(transaction);
    if (place instanceof MillraceError) queueMicrotask(() => listener.onRefused(place));
    else this.pipelines[place]!.transact(transaction, listener);
  }

  read(name: string, done: StateCallback, connection?: object): void {
    this.#pipelineOf(name).read(name, done, connection);
  }

  scan(scan: Scan, done: ScanCallback): void {
    const pipelines = this.stores.placesOf(scan.selector).map((place) => this.pipelines[place]!);
    if (pipelines.length === 1) return pipelines[0]!.scan(scan, done);
    const stores = pipelines.map(({ store }) => store);
    const readStores = (each: Scan, then: ScanCallback): void =>
      scanThroughOutage(stores, each, this.#outageMs, (onPage) => this.#queueScan(each, onPage), then);
    const readPage = (then: ScanCallback): void => scanLoaded(this, scan, readStores, then);
    const start = (): void => {
      const times = this.stores.all.map((store) => store.now());
      scanUnexpired(this, readPage, (name) => times[this.stores.placeOf(name)]!, done);
    };
    if (scan.awaitsExpiry) passBarriers(pipelines, start);
    else start();
  }

  barrier(done: BarrierCallback): void {
    if (this.pipelines.length === 1) this.pipelines[0]!.barrier(done);
    else passBarriers(this.pipelines, done);
  }

  async close(): Promise<void> {
    await Promise.all(this.pipelines.map((pipeline) => pipeline.close()));
  }

  #pipelineOf(name: string): GroupPipeline {
    return this.pipelines[this.stores.placeOf(name)]!;
  }

  #queueScan(scan: Scan, done: ScanCallback): void {
    this.#scans.push(scan.connection, { scan, done });
    if (!this.#isScanning) this.#runScan();
  }

  readonly #runScan = (): void => {
    const next = this.#scans.shift();
    this.#isScanning = next !== undefined;
    if (!next) return;
    this.stores.scan(next.scan, (page) => {
      setImmediate(this.#runScan);
      next.done(page);
    });
  };
}

/** A barrier in several groups. Those that send this node nothing are left out: one that is out of reach holds up no other. */
function passBarriers(pipelines: readonly GroupPipeline[], done: BarrierCallback): void {
  let unanswered = pipelines.length;
  let failure: MillraceError | undefined;
  let isBehind = false;
  for (const pipeline of pipelines) {
    pipeline.barrierWhileLive((error, isExpiryBehind) => {
      failure ??= error;
      isBehind ||= isExpiryBehind;
      if (--unanswered === 0) done(failure, isBehind);
    });
  }
}
