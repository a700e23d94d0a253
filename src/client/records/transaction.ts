import { decodeGetResult, encodeGet } from '../../protocol/codec.generated.ts';
import { messageOf, MillraceError, withTopic } from '../../protocol/errors.ts';
import { checkName } from '../../protocol/names.ts';
import type { PatchOperation } from '../../protocol/operations.ts';
import { ABSENT_STAMP } from '../../protocol/records.ts';
import { decodeValue, encodeValue } from '../../protocol/values.ts';
import { checkFunction } from '../callbacks.ts';
import { checkKeys, checkUnused } from '../options.ts';
import { request } from '../request.ts';
import { Commit, type Parts, type Read } from './commit.ts';
import { Edit } from './edit.ts';
import type { StoredRecord } from './records.ts';
import type { Replicas } from './replicas.ts';
import { intentOf, type WriteOptions } from './write-options.ts';

/** From this attempt on, a transaction that has lost again asks the node to hold its records for the next. */
const FIRST_HOLDING_ATTEMPT = 2;
/** From this attempt on, one that only reads is content with the values of one recent moment. */
const FIRST_SNAPSHOT_ATTEMPT = 3;

export interface TransactionOptions {
  /** How often the function may run, if records that it has read keep changing. Default: 10. */
  readonly attempts?: number;
}

/** What a transaction's function works with. Its writes and events take effect together once the function returns. */
export interface Transaction {
  /** The record with this transaction's writes on top, or `undefined`. `version` is the stored one. */
  get<T = unknown>(name: string): Promise<StoredRecord<T> | undefined>;
  set(name: string, value: unknown, options?: WriteOptions): void;
  patch(name: string, operations: readonly PatchOperation[], options?: WriteOptions): void;
  delete(name: string, options?: Omit<WriteOptions, 'ttl'>): void;
  emit(name: string, data?: unknown): void;
}

/** Runs `work` until its reads hold, and commits what it wrote. Up to its first `await`, `work` runs within this call. */
export async function transact<T>(
  replicas: Replicas,
  work: (tx: Transaction) => T,
  options: TransactionOptions = {},
): Promise<Awaited<T>> {
  replicas.session.checkUsable();
  checkFunction(work, 'argument of transaction');
  checkKeys(options, ['attempts']);
  const { attempts = 10 } = options;
  if (!Number.isInteger(attempts) || attempts < 1) {
    throw new MillraceError('INVALID_OPTION', 'The option "attempts" must be a whole number, 1 or more');
  }

  const commit = new Commit(replicas);
  let snapshot: ReadonlyMap<string, Read> | undefined;
  try {
    for (let attempt = 1; ; attempt++) {
      const tx = new Attempt(replicas, snapshot);
      let result!: T;
      let failure: MillraceError | undefined;
      try {
        result = work(tx);
        if (typeof (result as PromiseLike<T> | undefined)?.then === 'function') result = await result;
      } catch (cause) {
        failure = tx.errors?.has(cause)
          ? (cause as MillraceError)
          : new MillraceError('ABORTED', `The transaction's function threw: ${messageOf(cause)}`, { cause });
      }
      const parts = tx.end();
      failure = tx.invalidPart ?? failure;
      if (failure) parts.writes.length = parts.events.length = 0;

      const isEmpty = parts.writes.length + parts.events.length === 0;
      const isSettled = !parts.reads || (!failure && tx.isOfSnapshot && attempt >= FIRST_SNAPSHOT_ATTEMPT);
      const wantsHold = attempt >= FIRST_HOLDING_ATTEMPT && attempt < attempts;
      snapshot = isEmpty && isSettled ? undefined : await commit.send(parts, wantsHold);
      if (!snapshot && failure) throw failure;
      if (!snapshot) return result as Awaited<T>;
      if (attempt === attempts) {
        const message = `Records that the transaction read had changed, in each of ${attempts} attempts`;
        throw new MillraceError('CONFLICT', message);
      }
    }
  } finally {
    commit.end();
  }
}

/** One run of a transaction's function. It collects the parts, and sends nothing but reads. */
class Attempt implements Transaction {
  /** The errors that its own methods have thrown. They keep their code if the function lets them through. */
  errors: Set<unknown> | undefined;
  /** The first write or event that was refused. It fails the transaction even if the function goes on. */
  invalidPart: MillraceError | undefined;
  /** Whether all that it has read came from the snapshot. */
  isOfSnapshot = true;

  readonly #replicas: Replicas;
  /** The records that the previous attempt read, as they all were when its commit was turned down. */
  readonly #snapshot: ReadonlyMap<string, Read> | undefined;
  readonly #parts: Parts = { reads: undefined, writes: [], events: [] };
  #fetches: Map<string, Promise<Read>> | undefined;
  #isOver = false;

  constructor(replicas: Replicas, snapshot: ReadonlyMap<string, Read> | undefined) {
    this.#replicas = replicas;
    this.#snapshot = snapshot;
  }

  async get<T>(name: string): Promise<StoredRecord<T> | undefined> {
    try {
      this.#checkOpen(name);
      const edits = this.#parts.writes.filter((write) => write.name === name);
      this.#fetches ??= new Map();
      if (!this.#fetches.has(name)) this.#fetches.set(name, this.#fetch(name));
      const read = await this.#fetches.get(name)!;
      if (!this.#isOver) (this.#parts.reads ??= new Map()).set(name, read);
      let value = read.value && decodeValue(read.value);
      for (const { edit } of edits) value = edit.applyTo(value);
      if (value === undefined) return undefined;
      // The caller may change what it gets, and an edit's value is also that of open handles.
      return { value: (edits.length > 0 ? decodeValue(encodeValue(value)) : value) as T, version: read.version };
    } catch (error) {
      (this.errors ??= new Set()).add(error);
      throw error;
    }
  }

  set(name: string, value: unknown, options?: WriteOptions): void {
    this.#add(name, () => this.#write(name, Edit.put(value), options));
  }

  patch(name: string, operations: readonly PatchOperation[], options?: WriteOptions): void {
    this.#add(name, () => this.#write(name, Edit.patch(operations), options));
  }

  delete(name: string, options?: WriteOptions): void {
    this.#add(name, () => this.#write(name, Edit.DELETE, options));
  }

  emit(name: string, data?: unknown, unused?: unknown): void {
    this.#add(name, () => {
      checkUnused(unused, "A transaction's events take no options");
      this.#parts.events.push({ name, data: new Uint8Array(encodeValue(data)) });
    });
  }

  end(): Parts {
    this.#isOver = true;
    return this.#parts;
  }

  #write(name: string, edit: Edit, options: WriteOptions | undefined): void {
    const { ifVersion, ttl } = intentOf(edit, options);
    this.#parts.writes.push({ name, edit, ifVersion, ttl });
  }

  #add(name: string, addPart: () => void): void {
    try {
      this.#checkOpen(name);
      addPart();
    } catch (error) {
      throw (this.invalidPart ??= withTopic(name, error) as MillraceError);
    }
  }

  #checkOpen(name: string): void {
    checkName(name);
    if (!this.#isOver) return;
    throw new MillraceError('CLOSED', "The transaction's function has returned: await its work", { topic: name });
  }

  async #fetch(name: string): Promise<Read> {
    const known = this.#snapshot?.get(name);
    if (known) return known;
    this.isOfSnapshot = false;
    // In a later attempt, the client's pending writes may be waiting for this very transaction.
    if (!this.#snapshot) await this.#replicas.settled(name);
    return request<Read>(this.#replicas.session, {
      topic: name,
      isRepeatable: true,
      hasOwnDeadline: true,
      encode: (to, id) => encodeGet(to, id, name),
      decode(result) {
        if (!result.hasMore) return { version: 0, stamp: ABSENT_STAMP, value: undefined };
        const { version, stamp, value } = decodeGetResult(result);
        return { version, stamp, value: new Uint8Array(value) };
      },
    });
  }
}
