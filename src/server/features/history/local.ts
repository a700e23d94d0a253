import type { MillraceError } from '../../../protocol/errors.ts';
import type { Position } from '../../../protocol/events.ts';
import { MemoryTable } from '../../adapters/local/memory-table.ts';
import type { Table } from '../../adapters/local/table.ts';
import type { ReadFailures } from '../../adapters/read-failures.ts';
import type { HistoryAdapter, HistoryPage, HistoryQuery, HistorySink, NewEvent } from './adapter.ts';
import { TableLog } from './local/table-log.ts';

const IN_MEMORY = 0;
const ON_DISK = 1;

/**
 * The history of a node that stands alone: one log in memory, and a second for persistent names if there is a data
 * folder.
 */
export class LocalHistory implements HistoryAdapter {
  readonly #logs: TableLog[];

  /** The tables may hold records too. */
  constructor(disk: Table | undefined, graceMs: number, failures: ReadFailures, memory = new MemoryTable()) {
    this.#logs = [new TableLog(IN_MEMORY, memory, graceMs, failures)];
    if (disk) this.#logs.push(new TableLog(ON_DISK, disk, graceMs, failures));
  }

  /** The log in the table that holds the names with this setting. */
  logFor(persist: boolean): TableLog {
    return this.#logs[this.#numberFor(persist)]!;
  }

  deliverTo(sink: HistorySink): void {
    for (const log of this.#logs) log.sink = sink;
  }

  logsOf(_selector: string, persist: boolean): readonly number[] {
    return [this.#numberFor(persist)];
  }

  append(event: NewEvent): void {
    this.logFor(event.persist).append(event);
  }

  head(log: number, done: (head: Position) => void): void {
    done(this.#logs[log]!.head());
  }

  read(query: HistoryQuery, done: (page: HistoryPage | MillraceError) => void): void {
    this.#logs[query.from[0]]!.read(query, done);
  }

  resetEpochs(log: number, done: (head: Position | MillraceError) => void): void {
    this.#logs[log]!.resetEpochs(done);
  }

  /** Stores what has been appended, and leaves the data folder's table open. */
  async close(): Promise<void> {
    await Promise.all(this.#logs.map((log) => log.close()));
  }

  #numberFor(persist: boolean): number {
    return persist && ON_DISK in this.#logs ? ON_DISK : IN_MEMORY;
  }
}
