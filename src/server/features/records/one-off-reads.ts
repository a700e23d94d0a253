// The reads that are answered once: a record, or a page of names.

import { encodeGetResult, encodeListResult, encodeOk } from '../../../protocol/codec.generated.ts';
import type { MillraceError } from '../../../protocol/errors.ts';
import type { Access, Action } from '../../access/access.ts';
import { compose } from '../../connection/connection.ts';
import type { PacedRead } from '../../connection/read-pacer.ts';
import { after, type Wait } from '../../support/wait.ts';
import type { RecordSnapshot, ScanPage } from './adapter.ts';
import type { ConnectionReads } from './connection-reads.ts';

const MIN_SCAN_NAMES = 256;
const MAX_SCAN_NAMES = 4096;

abstract class OneOffRead<T> implements PacedRead<T> {
  readonly isWanted = true;
  protected readonly reads: ConnectionReads;
  protected readonly id: number;
  protected readonly action: Action;
  #allowedBy: Access | undefined;

  constructor(reads: ConnectionReads, id: number, name: string) {
    this.reads = reads;
    this.id = id;
    this.action = { verb: 'read', kind: 'record', name };
  }

  abstract fetch(done: (result: T | MillraceError) => void): void;
  protected abstract answer(result: T): number;

  /** Throws or rejects unless the read is allowed. */
  start(): Wait {
    const { access } = this.reads.connection;
    return after(access.check(this.action), () => {
      this.#allowedBy = access;
      this.reads.pacer.add(this);
    });
  }

  send(result: T): number {
    if (this.#allowedBy === this.reads.connection.access) return this.answer(result);
    // The login changed while the read was queued, so the rules are checked again.
    Promise.resolve()
      .then(() => this.start())
      .catch((error: unknown) => this.fail(error));
    return 0;
  }

  fail(error: unknown): void {
    this.reads.connection.fail(this.id, error);
  }
}

export class GetRead extends OneOffRead<RecordSnapshot> {
  fetch(done: (result: RecordSnapshot | MillraceError) => void): void {
    this.reads.adapter.read(this.action.name, done, this.reads.connection);
  }

  sizeOf({ value }: RecordSnapshot): number {
    return value?.length ?? 0;
  }

  protected answer({ version, stamp, value }: RecordSnapshot): number {
    const ok = encodeOk(compose(), this.id);
    return this.reads.connection.send(value ? encodeGetResult(ok, version, value, stamp) : ok);
  }
}

export class ListRead extends OneOffRead<ScanPage> {
  readonly #limit: number;
  #after: string | undefined;

  constructor(reads: ConnectionReads, id: number, selector: string, limit: number, from: string | undefined) {
    super(reads, id, selector);
    this.#limit = limit;
    this.#after = from;
  }

  fetch(done: (result: ScanPage | MillraceError) => void): void {
    const names = Math.min(Math.max(this.#limit, MIN_SCAN_NAMES), MAX_SCAN_NAMES);
    const { adapter, connection, pacer } = this.reads;
    const bytes = pacer.creditBytes / 2;
    adapter.scan({ selector: this.action.name, after: this.#after, withValues: false, names, bytes, connection }, done);
  }

  /**
   * The scan's cursor may be a name that the client must not see, so the client goes on from the last that it was sent.
   */
  protected answer({ records, cursor }: ScanPage): number {
    if (records.length === 0 && cursor !== undefined) {
      this.#after = cursor;
      this.reads.pacer.add(this);
      return 0;
    }
    const names = records.slice(0, this.#limit).map(({ name }) => name);
    const hasMore = cursor !== undefined || names.length < records.length;
    return this.reads.connection.send(encodeListResult(encodeOk(compose(), this.id), names, hasMore));
  }
}
