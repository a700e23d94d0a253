// The two ways of holding records: one by name, or all under a selector. Both join their audience first and read
// afterwards, so no change can fall between the two.

import type { MillraceError } from '../../protocol/errors.ts';
import { NEVER } from '../../protocol/records.ts';
import type { Page, RecordState } from '../backbone/record-state.ts';
import type { LastKnown } from '../backbone/records.ts';
import { Member } from '../connection/audiences.ts';
import type { Connection, Ending } from '../connection/connection.ts';
import type { Read } from '../connection/read-pacer.ts';
import type { Reader } from './reader.ts';
import { sendSnapshot, sendStamp } from './states.ts';

/** The names that one page of a watch looks at. */
const PAGE_NAMES = 2048;
const FIRST_NAME = { after: undefined, withValues: false, names: 1, bytes: 1 };

abstract class Holding extends Member {
  readonly reader: Reader;

  constructor(reader: Reader, id: number) {
    super(id);
    this.reader = reader;
  }

  get connection(): Connection {
    return this.reader.connection;
  }

  onGap(): void {
    this.onLive();
  }

  fail(error: MillraceError): void {
    this.connection.revoke(this.id, error);
  }

  override release(ending: Ending): void {
    this.reader.onLeave(this);
    super.release(ending);
  }
}

export class OpenRecord extends Holding implements Read<RecordState> {
  /** The stamp of the copy that the client came with, or `NEVER`; nothing once it has been brought up to date. */
  #clientStamp: number | undefined;

  constructor(reader: Reader, id: number, clientStamp: number) {
    super(reader, id);
    this.#clientStamp = clientStamp;
  }

  get isWanted(): boolean {
    return this.audience?.isLive ?? false;
  }

  onLive(): void {
    this.reader.pacer.add(this);
  }

  /** A client with no copy gets the last that the node knows, and is told in the same batch that it is stale. */
  override onStale(): void {
    super.onStale();
    const recall = (): RecordState | undefined =>
      this.#clientStamp === NEVER && this.audience ? this.reader.backbone.lastKnown?.read(this.action.name) : undefined;
    if (!recall()) return;
    this.reader.pacer.add({
      isWanted: true,
      fetch: (done) => queueMicrotask(() => done(recall())),
      send: (state: RecordState | undefined) => {
        const bytes = state ? this.send(state) : 0;
        if (state) super.onStale();
        return bytes;
      },
      fail() {},
    });
  }

  fetch(done: (result: RecordState | MillraceError) => void): void {
    this.reader.backbone.read(this.action.name, done);
  }

  send(state: RecordState): number {
    const mayBeCurrent = this.#clientStamp === undefined || this.#clientStamp === state.stamp;
    this.#clientStamp = undefined;
    const bytes = (mayBeCurrent ? sendStamp : sendSnapshot)(this.connection, this.action.name, state);
    this.connection.ok(this.id);
    return bytes;
  }
}

export class Watch extends Holding {
  /** The pass over the names that is under way. */
  sweep: Sweep | undefined;
  #hasCopies: boolean;

  constructor(reader: Reader, id: number, hasCopies: boolean) {
    super(reader, id);
    this.#hasCopies = hasCopies;
  }

  /** `Stale` and `Ok` bracket a pass: a name that the client does not hear of between them is gone. */
  onLive(): void {
    super.onStale();
    this.sweep = new Sweep(this, !this.#hasCopies);
    this.#hasCopies = true;
    this.reader.pacer.add(this.sweep);
  }

  /** A client with no copies gets a pass over the last that the node knows. */
  override onStale(): void {
    this.sweep = undefined;
    super.onStale();
    const { lastKnown } = this.reader.backbone;
    if (this.#hasCopies || !lastKnown?.scan({ ...FIRST_NAME, selector: this.action.name })) return;
    this.sweep = new Sweep(this, true, lastKnown);
    this.#hasCopies = true;
    this.reader.pacer.add(this.sweep);
  }
}

class Sweep implements Read<Page | undefined> {
  readonly #watch: Watch;
  readonly #withValues: boolean;
  /** Set for a pass over stale records. */
  readonly #lastKnown: LastKnown | undefined;
  #after: string | undefined;

  constructor(watch: Watch, withValues: boolean, lastKnown?: LastKnown) {
    this.#lastKnown = lastKnown;
    this.#watch = watch;
    this.#withValues = withValues;
  }

  get isWanted(): boolean {
    return this.#watch.sweep === this && this.#watch.audience !== undefined;
  }

  fetch(done: (result: Page | MillraceError | undefined) => void): void {
    const { reader, action } = this.#watch;
    const bytes = reader.pacer.creditBytes / 2;
    const scan = { selector: action.name, after: this.#after, withValues: this.#withValues, names: PAGE_NAMES, bytes };
    const lastKnown = this.#lastKnown;
    if (lastKnown) queueMicrotask(() => done(lastKnown.scan(scan)));
    else reader.backbone.scan(scan, done);
  }

  /** Without a page, the pass is left to the one that comes when the feed is live. */
  send(page: Page | undefined): number {
    if (!page) return 0;
    const { records, cursor } = page;
    const { connection, reader, id } = this.#watch;
    const send = this.#withValues ? sendSnapshot : sendStamp;
    const bytes = records.reduce((sum, record) => sum + send(connection, record.name, record), 0);
    this.#after = cursor;
    if (cursor === undefined) connection.ok(id);
    else reader.pacer.add(this);
    if (cursor === undefined && this.#lastKnown) this.#watch.onStale();
    return bytes;
  }

  fail(error: MillraceError): void {
    this.#watch.fail(error);
  }
}
