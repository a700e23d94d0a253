// The two ways of holding records: one by name, or all under a selector. Both join their audience first and read
// afterwards, so no change can fall between the two.

import type { MillraceError } from '../../../protocol/errors.ts';
import { INVALID_STAMP } from '../../../protocol/records.ts';
import { AudienceMember } from '../../connection/audiences.ts';
import type { Connection, EndReason } from '../../connection/connection.ts';
import type { PacedRead } from '../../connection/read-pacer.ts';
import type { LastKnownRecords, RecordSnapshot, ScanPage } from './adapter.ts';
import type { ConnectionReads } from './connection-reads.ts';

/** The names that one page of a watch looks at. */
const PAGE_NAMES = 1024;
const FIRST_NAME = { after: undefined, withValues: false, names: 1, bytes: 1 };

export abstract class RecordSubscription extends AudienceMember {
  readonly reads: ConnectionReads;

  constructor(reads: ConnectionReads, id: number) {
    super(id);
    this.reads = reads;
  }

  get connection(): Connection {
    return this.reads.connection;
  }

  fail(error: MillraceError): void {
    this.connection.revoke(this.id, error);
  }

  override release(reason: EndReason): void {
    this.reads.forgetClientStamp(this.id);
    this.reads.onLeave(this);
    super.release(reason);
  }
}

export class OpenRecord extends RecordSubscription implements PacedRead<RecordSnapshot> {
  get isWanted(): boolean {
    return this.audience?.isLive ?? false;
  }

  onLive(): void {
    this.reads.pacer.add(this);
  }

  /** The missed change may be part of a commit, of which the client must show nothing until it has caught up. */
  onGap(): void {
    super.onStale();
    this.onLive();
  }

  /** A client with no copy gets the node's last known state, followed by `Stale` in the same batch. */
  override onStale(): void {
    super.onStale();
    const readLastKnown = (): RecordSnapshot | undefined =>
      this.reads.clientStampOf(this.id) === INVALID_STAMP && this.audience
        ? this.reads.adapter.lastKnown?.read(this.action.name)
        : undefined;
    if (!readLastKnown()) return;
    this.reads.pacer.add({
      isWanted: true,
      fetch: (done) => queueMicrotask(() => done(readLastKnown())),
      send: (state: RecordSnapshot | undefined) => {
        const bytes = state ? this.send(state) : 0;
        if (state) super.onStale();
        return bytes;
      },
      fail() {},
    });
  }

  fetch(done: (result: RecordSnapshot | MillraceError) => void): void {
    this.reads.adapter.read(this.action.name, done, this.connection);
  }

  sizeOf({ stamp, value }: RecordSnapshot): number {
    return (this.reads.clientStampOf(this.id) ?? stamp) === stamp ? 0 : (value?.length ?? 0);
  }

  send(state: RecordSnapshot): number {
    const mayBeCurrent = (this.reads.clientStampOf(this.id) ?? state.stamp) === state.stamp;
    this.reads.forgetClientStamp(this.id);
    const { reads, action } = this;
    const bytes = mayBeCurrent ? reads.sendCurrent(action.name, state) : reads.sendSnapshot(action.name, state);
    this.connection.ok(this.id);
    return bytes;
  }
}

export class Watch extends RecordSubscription {
  /** The pass over the names that is under way. */
  scan: WatchScan | undefined;
  #hasCopies: boolean;

  constructor(reads: ConnectionReads, id: number, hasCopies: boolean) {
    super(reads, id);
    this.#hasCopies = hasCopies;
  }

  /** `Stale` and `Ok` bracket a pass: a name that the client is not sent between them is gone. */
  onLive(): void {
    super.onStale();
    this.scan = new WatchScan(this, !this.#hasCopies);
    this.#hasCopies = true;
    this.reads.pacer.add(this.scan);
  }

  onGap(): void {
    this.onLive();
  }

  /** A client with no copies gets a pass over the node's last known records. */
  override onStale(): void {
    this.scan = undefined;
    super.onStale();
    const { lastKnown } = this.reads.adapter;
    if (this.#hasCopies || !lastKnown?.scan({ ...FIRST_NAME, selector: this.action.name })) return;
    this.scan = new WatchScan(this, true, lastKnown);
    this.#hasCopies = true;
    this.reads.pacer.add(this.scan);
  }
}

class WatchScan implements PacedRead<ScanPage | undefined> {
  readonly #watch: Watch;
  readonly #withValues: boolean;
  /** Set for a pass over stale records. */
  readonly #lastKnown: LastKnownRecords | undefined;
  #after: string | undefined;

  constructor(watch: Watch, withValues: boolean, lastKnown?: LastKnownRecords) {
    this.#lastKnown = lastKnown;
    this.#watch = watch;
    this.#withValues = withValues;
  }

  get isWanted(): boolean {
    return this.#watch.scan === this && this.#watch.audience !== undefined;
  }

  fetch(done: (result: ScanPage | MillraceError | undefined) => void): void {
    const { reads, action } = this.#watch;
    const bytes = reads.pacer.creditBytes / 2;
    const scan = { selector: action.name, after: this.#after, withValues: this.#withValues, names: PAGE_NAMES, bytes };
    const lastKnown = this.#lastKnown;
    if (lastKnown) queueMicrotask(() => done(lastKnown.scan(scan)));
    else reads.adapter.scan({ ...scan, connection: reads.connection }, done);
  }

  /** Without a page this pass ends, and a new one starts when the subscription is live again. */
  send(page: ScanPage | undefined): number {
    if (!page) return 0;
    const { records, cursor } = page;
    const { connection, reads, id } = this.#watch;
    let bytes = 0;
    for (const record of records) {
      bytes += this.#withValues ? reads.sendSnapshot(record.name, record) : reads.sendCurrent(record.name, record);
    }
    this.#after = cursor;
    if (cursor === undefined) connection.ok(id);
    else reads.pacer.add(this);
    if (cursor === undefined && this.#lastKnown) this.#watch.onStale();
    return bytes;
  }

  fail(error: MillraceError): void {
    this.#watch.fail(error);
  }
}
