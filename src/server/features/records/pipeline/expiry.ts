import { UNUSED_ADMIN_NAME } from '../../../../protocol/edge.ts';
import { MillraceError } from '../../../../protocol/errors.ts';
import type { Config } from '../../../config/config.ts';
import { compareKeys } from '../../../support/sorted-map.ts';
import type { BarrierCallback, RecordSink, Scan, ScanCallback, ScannedRecord, ScanPage } from '../adapter.ts';
import type { RecordStore } from './store.ts';
import { WritePipeline } from './write-pipeline.ts';

/** How many records one sweep deletes, and so how many of them can be ahead of a client's write. */
const SWEEP_RECORDS = 256;
/** The longest wait between sweeps while a record may expire. Timers do not follow a clock that is set forward. */
const POLL_MS = 500;
/** A sweep is up to this late, at random. It then takes more records at once, and nodes do not all take the same. */
const SPREAD_MS = 50;
/** The least pause between sweeps while the store is busy. */
const BUSY_MS = 10;

/**
 * A write pipeline whose records expire. `PendingUpdate` deletes an expired record whenever it is written or read, in an
 * ordinary commit. So a sweep only has to read the records that the store's index lists as due. If several nodes do
 * that at once, one commit wins, and the others find the record gone or renewed.
 */
export class ExpiringPipeline extends WritePipeline {
  readonly #store: RecordStore;
  /** No stored record expires before this time, by the store's clock. */
  #nextAt = 0;
  /** The sweep under way, with the earliest expiry time that the store has reported since it began. */
  #sweep: { nextAt: number; hasFailed: boolean } | undefined;
  /** Whether the last sweep left records that were due when it began. */
  #isBehind = false;
  #afterSweep: (() => void)[] = [];
  #timer: NodeJS.Timeout | undefined;
  /** When the timer is due, by `performance.now`. */
  #timerAt = Infinity;
  #isClosed = false;

  constructor(store: RecordStore, config: Config) {
    super(store, config);
    this.#store = store;
  }

  override deliverTo(sink: RecordSink): void {
    super.deliverTo(sink);
    this.#store.expiries.listen({
      onExpiryTime: (time) => this.#noteExpiryTime(time),
      onRefused: (time) => {
        if (this.#sweep && time <= this.#store.now()) this.#sweep.hasFailed = true;
        this.#noteExpiryTime(time);
      },
    });
    this.#schedule();
  }

  override scan(scan: Scan, done: ScanCallback): void {
    if (scan.awaitsExpiry) return this.#afterExpiry(() => this.scan({ ...scan, awaitsExpiry: false }, done));
    const time = this.#store.now();
    const readPage = (then: ScanCallback): void =>
      scanLoaded(this, scan, (each, onPage) => super.scan(each, onPage), then);
    scanUnexpired(this, readPage, () => time, done);
  }

  barrier(done: BarrierCallback): void {
    this.#afterExpiry((isExpiryBehind) =>
      // The result of any read comes after the changes that were stored before it.
      this.read(UNUSED_ADMIN_NAME, (state) => done(state instanceof MillraceError ? state : undefined, isExpiryBehind)),
    );
  }

  override close(): Promise<void> {
    this.#isClosed = true;
    clearTimeout(this.#timer);
    return super.close();
  }

  /** Waits for one sweep if a record is due, but not for the many that a backlog takes. `then` is told if one is still due. */
  #afterExpiry(then: (isBehind: boolean) => void): void {
    const time = this.#store.now();
    const finish = (): void => then(this.#nextAt <= time);
    if (time < this.#nextAt || this.#isBehind) return finish();
    this.#afterSweep.push(finish);
    this.#beginSweep();
  }

  #noteExpiryTime(time: number): void {
    if (this.#sweep) this.#sweep.nextAt = Math.min(this.#sweep.nextAt, time);
    if (time >= this.#nextAt) return;
    this.#nextAt = time;
    if (!this.#sweep) this.#schedule();
  }

  #schedule(minDelayMs = 0): void {
    if (this.#nextAt === Infinity || this.#isClosed) return;
    const delayMs = Math.min(Math.max(this.#nextAt - this.#store.now(), minDelayMs), POLL_MS);
    const at = performance.now() + delayMs;
    if (at >= this.#timerAt) return;
    clearTimeout(this.#timer);
    this.#timerAt = at;
    this.#timer = setTimeout(this.#beginSweep, delayMs + Math.random() * SPREAD_MS).unref();
  }

  readonly #beginSweep = (): void => {
    if (this.#sweep || this.#isClosed) return;
    clearTimeout(this.#timer);
    this.#timerAt = Infinity;
    const sweep = (this.#sweep = { nextAt: Infinity, hasFailed: false });
    const time = this.#store.now();
    this.#store.expiries.listDue(time, SWEEP_RECORDS, (due) => {
      if (due instanceof MillraceError) return this.#endSweep(time, this.#nextAt, POLL_MS);
      readAll(this, due.names, () => {
        const pauseMs = sweep.hasFailed ? POLL_MS : due.isBusy ? BUSY_MS : 0;
        this.#endSweep(time, Math.min(due.nextAt, sweep.nextAt), pauseMs);
      });
    });
  };

  #endSweep(startedAt: number, nextAt: number, pauseMs: number): void {
    this.#sweep = undefined;
    this.#nextAt = nextAt;
    this.#isBehind = nextAt <= startedAt;
    for (const then of this.#afterSweep.splice(0)) then();
    if (this.#isBehind && pauseMs === 0) setImmediate(this.#beginSweep);
    else this.#schedule(pauseMs);
  }
}

/**
 * Deletes the expired records that a page has, and then reads that page again. To leave them out would not do: another
 * node may have renewed one just in time, and a watcher would never get it. `timeOf` gives the time that counts for a name.
 */
export function scanUnexpired(
  reader: Pick<WritePipeline, 'read'>,
  readPage: (done: ScanCallback) => void,
  timeOf: (name: string) => number,
  done: ScanCallback,
): void {
  const isExpired = ({ name, expiresAt }: ScannedRecord): boolean => !!expiresAt && expiresAt <= timeOf(name);
  readPage((first) => {
    if (first instanceof MillraceError || !first.records.some(isExpired)) return done(first);
    const names = first.records.filter(isExpired).map(({ name }) => name);
    readAll(reader, names, () =>
      readPage((second) => {
        if (second instanceof MillraceError) return done(second);
        const { records, cursor } = pageUpTo(second, first.cursor);
        // An expired record is still there if the store takes no writes.
        done({ records: records.filter((record) => !isExpired(record)), cursor });
      }),
    );
  });
}

/**
 * Reads a page without putting large values together in one step. The store first leaves out those that it would have
 * to. They are loaded by ordinary reads, which do that in slices, and the page is then read again from the store's cache.
 */
export function scanLoaded(
  reader: Pick<WritePipeline, 'read'>,
  scan: Scan,
  readPage: (scan: Scan, done: ScanCallback) => void,
  done: ScanCallback,
): void {
  if (!scan.withValues) return readPage(scan, done);
  readPage({ ...scan, skipsUnloaded: true }, (first) => {
    if (first instanceof MillraceError || first.records.every(({ value }) => value)) return done(first);
    const names = first.records.filter(({ value }) => !value).map(({ name }) => name);
    readAll(reader, names, () => readPage(scan, done));
  });
}

function readAll(reader: Pick<WritePipeline, 'read'>, names: readonly string[], done: () => void): void {
  let unanswered = names.length;
  const onAnswer = (): void => {
    if (--unanswered === 0) done();
  };
  if (unanswered === 0) done();
  for (const name of names) reader.read(name, onAnswer);
}

/** The part of a page that ends with the name `last`, if that is given. */
function pageUpTo(page: ScanPage, last: string | undefined): ScanPage {
  if (last === undefined || (page.cursor !== undefined && compareKeys(page.cursor, last) <= 0)) return page;
  return { records: page.records.filter(({ name }) => compareKeys(name, last) <= 0), cursor: last };
}
