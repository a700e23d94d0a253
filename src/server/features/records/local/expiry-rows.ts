import type { MillraceError } from '../../../../protocol/errors.ts';
import type { Table } from '../../../adapters/local/table.ts';
import type { ReadFailures } from '../../../adapters/read-failures.ts';
import type { Commit, DueRecords, ExpiryIndex, ExpiryListener } from '../pipeline/store.ts';
import { decodeExpiryKey, EXPIRY, expiryKey } from './record-rows.ts';

/** A listing looks at this many keys for each record that it may give, since a table also lists keys that were removed. */
const KEYS_PER_RECORD = 8;
/** After a record could not be read, all that are due are listed again this much later. */
const RETRY_MS = 10_000;

/**
 * Reads the rows that order a table's records by their expiry time, which record-rows.ts writes. Each listing goes on
 * from where the last one ended, so that it need not pass the removed keys again.
 */
export class ExpiryRows implements ExpiryIndex {
  readonly #table: Table;
  readonly #failures: ReadFailures;
  #listener: ExpiryListener | undefined;
  /** The first key that has not been listed, and its time. */
  #from = { key: EXPIRY, time: 0 };
  #willRetry = false;

  constructor(table: Table, failures: ReadFailures) {
    this.#table = table;
    this.#failures = failures;
  }

  listen(listener: ExpiryListener): void {
    this.#listener = listener;
  }

  listDue(time: number, count: number, done: (due: DueRecords | MillraceError) => void): void {
    let due: DueRecords | MillraceError;
    try {
      due = this.#list(time, count);
    } catch (cause) {
      due = this.#failures.report(cause);
    }
    done(due);
  }

  /** Call when the table has stored the commits, or has refused them. */
  onCommitted(commits: readonly Commit[], isStored: boolean): void {
    let earliest = Infinity;
    for (const commit of commits) {
      for (const { base, next } of commit) {
        // A record that was only read counts too, since the clock may have been set back after it was listed.
        const time = isStored ? (next ?? base).expiresAt : next && base.expiresAt;
        if (time && time < earliest) earliest = time;
      }
    }
    if (earliest === Infinity) return;
    this.#goBackTo(earliest);
    if (isStored) this.#listener?.onExpiryTime(earliest);
    else this.#listener?.onRefused(earliest);
  }

  /** The record may have been listed, and so been passed over. */
  onUnreadable(): void {
    if (this.#willRetry) return;
    this.#willRetry = true;
    setTimeout(() => {
      this.#willRetry = false;
      this.#goBackTo(0);
      this.#listener?.onExpiryTime(0);
    }, RETRY_MS).unref();
  }

  #goBackTo(time: number): void {
    if (time <= this.#from.time) this.#from = { key: expiryKey('', time), time };
  }

  #list(until: number, count: number): DueRecords {
    const names: string[] = [];
    if (this.#from.time === Infinity) return { names, nextAt: Infinity };
    let from = { key: '', time: Infinity };
    let seen = 0;
    for (const key of this.#table.keys(this.#from.key)) {
      if (!key.startsWith(EXPIRY)) break;
      const { name, time } = decodeExpiryKey(key);
      if (time > until || names.length === count || seen++ === KEYS_PER_RECORD * count) {
        from = { key, time };
        break;
      }
      if (this.#table.get(key)) names.push(name);
    }
    this.#from = from;
    return { names, nextAt: from.time, isBusy: this.#table.isBusy };
  }
}
