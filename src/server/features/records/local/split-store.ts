import { MillraceError } from '../../../../protocol/errors.ts';
import { mergeKeys } from '../../../support/sorted-map.ts';
import type { Scan, ScanCallback, Write } from '../adapter.ts';
import type { LastWrite } from '../last-write.ts';
import type { Asker, Commit, CommitOutcome, Entry, ExpiryIndex, RecordStore } from '../pipeline/store.ts';
import { readPage, type NamedRecords, type NamelessRecord } from '../scan.ts';
import type { TableChangeLog } from './change-log.ts';
import type { TableStore } from './table-store.ts';

/** An update or an event. */
interface Named {
  readonly name: string;
}

/**
 * Keeps records with persistent names in one store, and the rest in another. A record that was stored before its name
 * stopped being persistent is hidden but untouched, and is back if the name becomes persistent again.
 */
export class SplitStore implements RecordStore, NamedRecords {
  readonly expiries: ExpiryIndex;
  /** Both stores have the same. */
  readonly changeLog: TableChangeLog;
  readonly #durable: TableStore;
  readonly #memory: TableStore;
  readonly #isPersistent: (name: string) => boolean;

  constructor(durable: TableStore, memory: TableStore, isPersistent: (name: string) => boolean) {
    this.expiries = bothIndexes(durable.expiries, memory.expiries);
    this.changeLog = durable.changeLog;
    this.#durable = durable;
    this.#memory = memory;
    this.#isPersistent = isPersistent;
  }

  now(): number {
    return this.#durable.now();
  }

  peek(name: string, asker?: Asker): Entry {
    return this.#storeOf(name).peek(name, asker);
  }

  lastWriteOf(write: Write, base: Entry): LastWrite | undefined {
    return this.#storeOf(write.name).lastWriteOf(write, base);
  }

  rememberedMs(name: string): number {
    return this.#storeOf(name).rememberedMs();
  }

  names(start: string): Iterable<string> {
    return mergeKeys(this.#durable.names(start), this.#memory.names(start));
  }

  snapshotOf(name: string, scan: Scan): NamelessRecord | undefined {
    return this.#storeOf(name).snapshotOf(name, scan);
  }

  scan(scan: Scan, done: ScanCallback): void {
    done(readPage(this, scan, this.#durable.failures));
  }

  /** Memory never fails, so a commit's part in memory follows once its part on disk is stored. */
  commit(commits: readonly Commit[], done: (outcomes: readonly CommitOutcome[]) => void): void {
    const isDurable = ({ name }: Named): boolean => this.#isPersistent(name);
    const isVolatile = (part: Named): boolean => !isDurable(part);
    if (!commits.some((commit) => hasAny(commit, isVolatile))) return this.#durable.commit(commits, done);
    if (!commits.some((commit) => hasAny(commit, isDurable))) return this.#memory.commit(commits, done);
    const forDisk = commits.map((commit) => partOf(commit, isDurable));
    const logBatch = this.changeLog.batchOf(commits);
    const onWritten = (outcomes: readonly CommitOutcome[]): void => {
      const forMemory = commits
        .filter((commit, index) => !outcomes[index] && hasAny(commit, isVolatile))
        .map((commit) => partOf(commit, isVolatile));
      this.#memory.commit(forMemory, () => done(outcomes), logBatch && { ...logBatch, outcomes });
    };
    this.#durable.commit(forDisk, onWritten, logBatch);
  }

  async close(): Promise<void> {
    await Promise.all([this.#durable.close(), this.#memory.close()]);
  }

  #storeOf(name: string): TableStore {
    return this.#isPersistent(name) ? this.#durable : this.#memory;
  }
}

/** While one index cannot be read, the other's records still expire. */
function bothIndexes(durable: ExpiryIndex, memory: ExpiryIndex): ExpiryIndex {
  return {
    listen(listener) {
      durable.listen(listener);
      memory.listen(listener);
    },
    listDue: (time, count, done) =>
      durable.listDue(time, count, (first) =>
        memory.listDue(time, count, (second) => {
          if (second instanceof MillraceError) return done(first);
          if (first instanceof MillraceError) return done(second.names.length > 0 ? { ...second, nextAt: 0 } : first);
          done({ ...first, names: [...first.names, ...second.names], nextAt: Math.min(first.nextAt, second.nextAt) });
        }),
      ),
  };
}

function hasAny(commit: Commit, isChosen: (part: Named) => boolean): boolean {
  return commit.some(isChosen) || (commit.events?.some(isChosen) ?? false);
}

function partOf(commit: Commit, isChosen: (part: Named) => boolean): Commit {
  const updates = commit.filter(isChosen);
  return commit.events ? Object.assign(updates, { events: commit.events.filter(isChosen) }) : updates;
}
