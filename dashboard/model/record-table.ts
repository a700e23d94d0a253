import type { Client, Query, QueryHandle } from '../../src/client/index.ts';
import { messageOf } from '../../src/protocol/errors.ts';
import { Model } from './model.ts';

export const PAGE_ROWS = 20;
/** A query makes the node read and index all records of its selector, so one of more than these waits for the user. */
export const UNASKED_RECORDS = 10_000;

/** A page of the records under a selector, as a live query. */
export class RecordTable extends Model {
  handle: QueryHandle | undefined;
  isLarge = false;
  /** Why the last change of the query was refused. */
  problem: string | undefined;
  readonly #client: Client;
  readonly #selector: string;
  #isClosed = false;

  constructor(client: Client, selector: string) {
    super();
    this.#client = client;
    this.#selector = selector;
    client.records.list(selector, { limit: UNASKED_RECORDS + 1 }).then(
      ({ length }) => {
        this.isLarge = length > UNASKED_RECORDS;
        if (!this.isLarge) this.update({});
        this.changed();
      },
      // The rules may allow a query where they deny a listing.
      () => this.update({}),
    );
  }

  /** `where` is JSON, and an empty text leaves its option out. */
  search(where: string, path: string, direction: 'asc' | 'desc'): void {
    try {
      const filter = where.trim() ? (JSON.parse(where) as Query['where']) : undefined;
      this.update({ where: filter, orderBy: path.trim() ? [[path.trim(), direction]] : undefined, offset: 0 });
    } catch (error) {
      this.#setProblem(`The filter is not JSON: ${messageOf(error)}`);
    }
  }

  update(changes: Query): void {
    if (this.#isClosed) return;
    this.#setProblem(undefined);
    if (this.handle && this.handle.status !== 'closed') {
      this.handle.update(changes).catch((error: unknown) => this.#setProblem(messageOf(error)));
      return;
    }
    this.handle = this.#client.records.query(this.#selector, { limit: PAGE_ROWS, everyMs: 250, ...changes });
    this.handle.subscribe(() => this.changed());
    this.handle.on('status', () => this.changed());
    // The view shows the handle's error.
    this.handle.ready.catch(() => {});
  }

  close(): void {
    this.#isClosed = true;
    this.handle?.close();
  }

  #setProblem(problem: string | undefined): void {
    this.problem = problem;
    this.changed();
  }
}
