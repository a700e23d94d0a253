import { messageOf, MillraceError } from '../../protocol/errors.ts';
import { inBackground, type Timer } from '../../session/timers.ts';
import type { ErrorReporter } from '../deferred.ts';
import { Copies } from './copies.ts';
import {
  FORMAT,
  INDEX,
  keyOf,
  META,
  OVERTAKEN,
  pack,
  unpack,
  unpackList,
  type Changes,
  type Found,
  type Meta,
  type StoredWrite,
} from './format.ts';
import type { Journal, JournalOwner, Scope } from './journal.ts';
import { withLogin, type Login } from './owner.ts';
import type { OfflineStorage } from './storage.ts';

/** Changed copies wait this long for more. Writes never wait. */
const COPY_DELAY_MS = 100;
/** After a failure, all is tried again no more often than this, unless `stored` asks. */
const RETRY_MS = 5000;
/** A storage that takes longer is given up. The seconds are counted as ticks, so a frozen tab counts none. */
const PATIENCE_S = 10;

export interface SaverListener {
  readonly report: ErrorReporter;
  /** The names of the copies to evict last. */
  namesInUse(): string[];
  /** Other clients' writes that must not apply after `applied`. */
  overtakenBy(applied: StoredWrite): StoredWrite[];
  /** The store is of no more use to this client. */
  onEnd(): void;
}

/**
 * Writes the journals' and the copies' changes to the storage: one save at a time, each all or nothing. It also decides
 * what happens when the storage fails, or turns out to have been emptied or upgraded by somebody else.
 */
export class Saver implements JournalOwner {
  readonly copies = new Copies();
  readonly journals = new Set<Journal>();
  /** As it was last read. */
  meta: Meta | undefined;
  barrier: Promise<void> | undefined;
  /** Why not everything is stored. */
  failure: MillraceError | undefined;
  /** Set for good when the client stops adding to the store. It still marks and removes the writes that it has there. */
  hasEnded = false;

  readonly #storage: OfflineStorage;
  readonly #listener: SaverListener;
  #id: number | undefined;
  #login: Login | undefined;
  /** The save under way, and the one that follows it. */
  #current: Promise<void>;
  #next: Promise<void> | undefined;
  #isSaving = false;
  #timer: Timer | undefined;
  #doWritesFit = true;
  #retryAt = 0;
  #isStuck = false;

  /** No save begins before `opened` resolves. */
  constructor(storage: OfflineStorage, listener: SaverListener, opened: Promise<void>) {
    this.#storage = storage;
    this.#listener = listener;
    this.#current = opened;
  }

  get isStoring(): boolean {
    return !this.hasEnded && (this.#doWritesFit || this.#isSaving);
  }

  onJournalChange(mustWait: boolean): void {
    const saved = this.save();
    if (!mustWait || this.barrier === saved) return;
    this.barrier = saved;
    void saved.then(() => this.barrier === saved && (this.barrier = undefined));
  }

  onApplied(write: StoredWrite): void {
    this.copies.apply(write);
    const keys = this.#listener.overtakenBy(write).map(({ tab, id }) => keyOf('unsent', tab, id));
    const mark = (changes: Changes, found: Found) =>
      keys.forEach((key) => found.has(key) && changes.set(key, OVERTAKEN));
    // If this fails, so will the next save, which reports it.
    if (keys.length > 0) this.write(keys, mark).catch(() => {});
  }

  /** Resolves when the changes so far are stored, or have failed to be. */
  save(isAsked = false): Promise<void> {
    if (isAsked) this.#retryAt = 0;
    return (this.#next ??= this.#current.then(() => {
      this.#next = undefined;
      return (this.#current = this.#save());
    }));
  }

  saveSoon(): void {
    this.#timer ??= inBackground(setTimeout(() => void this.save(), COPY_DELAY_MS));
  }

  /** Makes the store if there is none. Throws if it has a later format. */
  async open(): Promise<void> {
    let meta = unpack<Meta>((await this.patiently(this.#storage.read([META]))).get(META));
    if (!meta) {
      const create = (found: Found): Changes => {
        meta = unpack<Meta>(found.get(META)) ?? [FORMAT, Math.random(), null, []];
        return new Map([[META, pack(meta)]]);
      };
      await this.patiently(this.#storage.write([META], create));
    }
    this.#id = meta![1];
    this.meta = meta;
    if (meta![0] !== FORMAT) throw laterFormat();
  }

  /** Throws if the storage fails, or the store is not the one that was opened. */
  async read(prefixes: string[]): Promise<Found> {
    const found = await this.patiently(this.#storage.read([META, ...prefixes]));
    const problem = this.#check(found);
    if (problem) throw problem;
    return found;
  }

  /** Throws like `read`, and then changes nothing. With `isOwn` it changes a store of a later format too. */
  async write(prefixes: string[], change: (changes: Changes, found: Found) => void, isOwn = false): Promise<void> {
    let problem: MillraceError | undefined;
    const changeIfValid = (found: Found): Changes => {
      const changes: Changes = new Map();
      problem = this.#isStuck ? this.failure : this.#check(found);
      if (isOwn && !this.#isStuck && this.#id !== undefined) problem = undefined;
      if (!problem) change(changes, found);
      return changes;
    };
    await this.patiently(this.#storage.write([META, ...prefixes], changeIfValid));
    if (problem) throw problem;
  }

  /** Notes the login, whose user becomes the owner if there is none. Resolves to false if another user is. */
  async claim(login: Login): Promise<boolean> {
    this.#login = login;
    if (withLogin(this.meta!, login)) {
      // A full store must still be emptied of its writes. The login is noted with the first save that fits.
      await this.write([], (changes) => this.#addLogin(changes)).catch((error: MillraceError) => {
        if (error.code !== 'LIMIT_EXCEEDED') this.end(error);
      });
    }
    return (this.meta![2] ?? login.user) === login.user;
  }

  /** Deletes every entry, whoever it belongs to. */
  async clear(): Promise<void> {
    this.end(new MillraceError('CLOSED', 'The offline store was cleared by clearOffline(): make a new client'), false);
    await this.save();
    const deleteAll = (found: Found): Changes => new Map([...found.keys()].map((key) => [key, undefined]));
    await this.patiently(this.#storage.write([''], deleteAll));
    this.#forgetStored();
  }

  /** Takes this client's writes out of the store again. */
  async withdraw(): Promise<void> {
    await this.save();
    await (this.#current = this.#current.then(() => this.#delete('withdrawal')));
  }

  /** From here on the client works from memory. */
  end(cause: unknown, isReported = true): void {
    if (this.hasEnded) return;
    this.hasEnded = true;
    this.failure = errorOf(cause);
    this.copies.clear();
    this.#listener.onEnd();
    if (isReported) this.#listener.report(this.failure);
  }

  /** Settles like `work`, or rejects when the storage has taken too long. */
  patiently<T>(work: Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      let seconds = 0;
      const timer = setInterval(() => {
        if (++seconds < PATIENCE_S) return;
        clearInterval(timer);
        this.#isStuck = true;
        this.end(new Error(`it did not answer within ${PATIENCE_S} s`));
        reject(this.failure);
      }, 1000);
      inBackground(timer);
      void work.then(resolve, (error: unknown) => reject(errorOf(error))).finally(() => clearInterval(timer));
    });
  }

  /** Ends the store, and returns why, if its `meta` is not what it was. */
  #check(found: Found): MillraceError | undefined {
    const meta = unpackList(found.get(META)) as Meta;
    const isSame = this.#id !== undefined && meta[1] === this.#id;
    if (isSame && meta[0] === FORMAT) return void (this.meta = meta);
    if (!isSame) this.#forgetStored();
    this.end(isSame ? laterFormat() : new Error('it has been cleared'));
    return this.failure;
  }

  #addLogin(changes: Changes): void {
    const meta = this.#login && withLogin(this.meta!, this.#login);
    if (meta) changes.set(META, pack(meta));
  }

  #forgetStored(): void {
    this.#id = undefined;
    for (const journal of this.journals) journal.forgetStored();
  }

  /** Never rejects. It saves less and less until the storage takes it: writes come before copies. */
  async #save(): Promise<void> {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#isSaving = true;
    const mayTryAll = !this.failure || performance.now() >= this.#retryAt;
    let isDone = false;
    if (mayTryAll && !this.hasEnded) {
      isDone = await this.#try('all', true);
      if (!isDone && this.failure!.code === 'LIMIT_EXCEEDED') {
        await this.#evict(true);
        isDone = await this.#try('all', true);
      }
      if (isDone && !this.hasEnded) this.failure = undefined;
      if (isDone && this.copies.isOverBounds) await this.#evict(false);
    }
    if (!isDone && (mayTryAll || this.#doWritesFit) && !this.hasEnded) isDone = await this.#try('all');
    this.#doWritesFit = isDone;
    if (!isDone) await this.#delete('deletions');
    this.#isSaving = false;
  }

  /** A write that is sent must not stay in the storage as unsent. So if even deleting fails, it is not sent after all. */
  async #delete(scope: Scope): Promise<void> {
    if (!this.#isStuck && (await this.#try(scope))) return;
    this.end(this.failure);
    for (const journal of this.journals) journal.abandonUnmarked();
  }

  async #try(scope: Scope, hasCopies = false): Promise<boolean> {
    const own: Changes = new Map();
    const finishers = [...this.journals].map((journal) => journal.collect(own, scope));
    const copies = hasCopies ? this.copies.collect() : undefined;
    let isStored: boolean | undefined = true;
    const change = (changes: Changes, found: Found): void => {
      for (const [key, bytes] of own) changes.set(key, bytes);
      copies?.addTo(changes, found);
      if (scope === 'all') this.#addLogin(changes);
    };
    try {
      if (own.size > 0 || copies) await this.write(copies?.prefixes ?? [], change, scope !== 'all');
    } catch (error) {
      isStored = this.#isStuck ? undefined : false;
      this.#retryAt = performance.now() + RETRY_MS;
      if (!this.failure) this.#listener.report((this.failure = errorOf(error)));
    }
    for (const finish of finishers) finish(isStored);
    copies?.finish(isStored === true);
    // An emptied store has nothing of this client's to mark.
    return isStored === true || (scope !== 'all' && this.#id === undefined);
  }

  async #evict(isFull: boolean): Promise<void> {
    if (this.hasEnded) return;
    const inUse = new Set(this.#listener.namesInUse());
    // If this fails, so will the next save, which reports it.
    await this.write([INDEX], (changes, found) => this.copies.evict(changes, found, inUse, isFull)).catch(() => {});
  }
}

function laterFormat(): Error {
  return new Error('a later release of the client has changed its format, so reload the page');
}

function errorOf(cause: unknown): MillraceError {
  if (cause instanceof MillraceError) return cause;
  const { name, code } = (cause ?? {}) as { name?: string; code?: unknown };
  const isFull = name === 'QuotaExceededError' || code === 'ENOSPC';
  const problem = isFull ? 'is full' : `cannot be used: ${messageOf(cause)}`;
  const message = `The offline store ${problem}. The client goes on from memory`;
  return new MillraceError(isFull ? 'LIMIT_EXCEEDED' : 'UNAVAILABLE', message, { cause });
}
