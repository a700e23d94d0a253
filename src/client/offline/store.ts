import { MillraceError } from '../../protocol/errors.ts';
import type { ConnectionAttempt } from '../../session/attempt.ts';
import type { Dialer } from '../../session/socket.ts';
import { inBackground, type Timer } from '../../session/timers.ts';
import type { ClientSession } from '../client-session.ts';
import { Client } from '../client.ts';
// With this, the store imports all of the client. esbuild would otherwise cut the client in two, which makes it larger.
import '../device-watch.ts';
import { Commit } from '../records/commit.ts';
import { BaseRecordHandle } from '../records/record-handle.ts';
import type { Replica } from '../records/replicas.ts';
import { PendingWrite } from '../records/write-queue.ts';
import { websocketDialer } from '../websocket-dialer.ts';
import {
  entriesUnder,
  INDEX,
  keyOf,
  META,
  REVISION,
  TABS,
  unpack,
  unpackWrite,
  VALUES,
  WRITES,
  type Found,
  type StoredWrite,
} from './format.ts';
import { StoredHandles } from './handles.ts';
import type { OfflineHooks } from './hooks.ts';
import { IndexedDbStorage } from './indexed-db.ts';
import { Journal, type Write } from './journal.ts';
import { Saver } from './saver.ts';
import type { OfflineStorage } from './storage.ts';
import { nextRun, ownerOf, Successor } from './successor.ts';

/** How often a client looks for what other clients have changed or left in the store. */
const POLL_MS = 1000;
/** Stored copies are shown when the first attempt to connect has failed, or has taken this long. */
const CONNECT_MS = 2000;
/** At a login, how long a client waits while another one makes no progress with what closed clients have left. */
const OTHER_SUCCESSOR_MS = 3000;
const OTHER_SUCCESSOR_POLL_MS = 50;
/** The wait after a successor could not connect although this client could. */
const SUCCESSOR_RETRY_MS = 15_000;
/** Held by the one client that is sending what closed clients have left. Each client also holds a lock named by its key. */
const SUCCESSOR_LOCK = 'successor';

/**
 * One client's use of an offline store, which any number of clients may share. Its `Journal` stores the client's writes,
 * `StoredHandles` its copies, and a `Successor` sends what closed clients have left. This class follows those other clients.
 */
export class OfflineStore implements OfflineHooks {
  released: Promise<void> | undefined;

  readonly #session: ClientSession;
  readonly #dialer: Dialer;
  readonly #storage: OfflineStorage;
  readonly #saver: Saver;
  readonly #journal: Journal;
  readonly #handles: StoredHandles;
  readonly #opened: Promise<void>;
  readonly #pollTimer: Timer;
  readonly #connectTimer: Timer;
  #unlock: (() => void) | undefined;
  #isOpen = false;
  /** The connection whose login has been found to be the owner's. */
  #login: ConnectionAttempt | undefined;
  #mayShow = false;
  #isShowDue = false;

  /** Other clients' writes in the order in which they were made, and what the entries of those clients were then. */
  #writes = new Set<StoredWrite>();
  #tabsRead = '';
  /** By key, the last epoch of each closed client that the store has. */
  #closedTabs = new Map<string, number>();
  /** How many of `#writes` are closed clients'. */
  #inherited = 0;
  #damagedKeys: string[] = [];
  #poll: Promise<void> | undefined;
  #successor: Successor | undefined;
  #successorRetryAt = 0;

  constructor(offline: string | OfflineStorage, client: Client, url: string | readonly string[]) {
    const { session, flushes, replicas } = Client.partsOf(client);
    this.#session = session;
    this.#dialer = websocketDialer(url);
    this.#storage = typeof offline === 'string' ? new IndexedDbStorage(offline) : offline;
    this.#opened = Promise.resolve().then(() => this.#open());
    const namesInUse = () => [
      ...this.#handles.names,
      ...[...this.#writes].flatMap(({ parts }) => parts.map(({ name }) => name)),
    ];
    this.#saver = new Saver(
      this.#storage,
      { report: session.report, namesInUse, onEnd: () => this.#stop() },
      this.#opened,
    );
    this.#journal = new Journal(session, this.#saver);
    this.#saver.journals.add(this.#journal);
    this.#handles = new StoredHandles(replicas, this.#saver);
    this.#pollTimer = inBackground(setInterval(() => this.#isOpen && void this.#pollOnce(), POLL_MS));
    this.#connectTimer = inBackground(setTimeout(() => this.#allowShowing(), CONNECT_MS));

    session.offline = this;
    session.listeners.add({ onAttemptEnd: () => this.#onAttemptEnd() });
    flushes.include(() => (this.#successor ? this.#poll : undefined));
    // The application has been at work while this code was loading.
    for (const exchange of session.exchanges.values()) {
      if (exchange instanceof BaseRecordHandle) this.#handles.add(exchange);
      else if (exchange instanceof PendingWrite || exchange instanceof Commit) this.#journal.onWrite(exchange);
    }
    if (session.status === 'closed') this.onClosing();
    else if (session.error) this.#onAttemptEnd();
  }

  async stored(): Promise<void> {
    const saver = this.#saver;
    await (this.released ?? saver.save(true));
    // With nothing to save, only a read shows whether the store has been cleared.
    if (!saver.failure && !this.released) await saver.read([]);
    if (saver.failure) throw saver.failure;
  }

  async clear(): Promise<void> {
    await this.#opened;
    await this.#saver.clear();
    if (this.released) this.#closeStorage();
  }

  /** What closed clients have left is sent before anything of this one's, whose writes may build on it. */
  async onLogin(attempt: ConnectionAttempt): Promise<void> {
    const isCurrent = () => this.#session.attempt === attempt && !this.#saver.hasEnded;
    this.#journal.guard(attempt);
    await this.#opened;
    if (isCurrent()) await this.#claim();
    await this.#poll;
    if (!isCurrent()) return;
    this.#login = attempt;
    this.#successorRetryAt = 0;
    for (let waitedMs = 0; isCurrent() && waitedMs < OTHER_SUCCESSOR_MS; waitedMs += OTHER_SUCCESSOR_POLL_MS) {
      const before = this.#inherited;
      await this.#pollOnce();
      if (this.#inherited === 0 || this.#successorRetryAt > 0) break;
      if (this.#inherited < before) waitedMs = 0;
      await new Promise((resolve) => setTimeout(resolve, OTHER_SUCCESSOR_POLL_MS));
    }
    this.#handles.preload();
  }

  onClosing(): void {
    this.#journal.onClosing();
    this.#handles.onLost();
    this.#stop();
    this.released = (async () => {
      await this.#opened;
      await this.#poll;
      await this.#saver.save();
      this.#unlock?.();
      this.#closeStorage();
    })();
  }

  onWrite(write: Write): void {
    this.#journal.onWrite(write);
  }

  onOutcome(write: Write, isApplied: boolean): void {
    this.#journal.onOutcome(write, isApplied);
  }

  onCopy(replica: Replica): void {
    this.#handles.onCopy(replica);
  }

  onWhole(): void {
    this.#handles.onWhole();
  }

  onHandle(handle: BaseRecordHandle): void {
    this.#handles.add(handle);
    if (this.#session.outgoing.isOnline) this.#handles.preload([handle]);
    else this.#showSoon();
  }

  onAnswer(handle: BaseRecordHandle): void {
    this.#handles.onAnswer(handle);
  }

  onHandleEnd(handle: BaseRecordHandle): void {
    this.#handles.remove(handle);
  }

  async #open(): Promise<void> {
    const saver = this.#saver;
    try {
      await saver.open();
      // Taken before the first save, since a client whose lock is free counts as closed.
      if (this.#storage.lock) this.#unlock = await saver.patiently(this.#storage.lock(this.#session.key));
      await this.#refresh(true);
      this.#isOpen = true;
    } catch (error) {
      saver.end(error);
    }
  }

  /** The first user to log in owns the store. Any other one's client leaves it as it was. */
  async #claim(): Promise<void> {
    const saver = this.#saver;
    const user = ownerOf(this.#session.welcome!.user);
    if (await saver.claim(user)) return;
    const message =
      'The offline store belongs to another user, so the client goes on from memory: name a store for each user';
    saver.end(new MillraceError('UNAUTHENTICATED', message));
    this.#handles.hide();
    await saver.withdraw();
  }

  #onAttemptEnd(): void {
    const wasLoggedIn = this.#login !== undefined;
    this.#login = undefined;
    void this.#successor?.stop();
    this.#handles.onLost();
    if (wasLoggedIn) {
      // Running clients' writes are not followed while there is a connection, so what is known of them is old.
      for (const write of this.#writes) if (!this.#closedTabs.has(write.tab)) this.#writes.delete(write);
      this.#tabsRead = '';
      void this.#pollOnce();
    }
    this.#allowShowing();
  }

  #allowShowing(): void {
    // A login that is refused is no reason to show anybody's records.
    const isRefused = ['UNAUTHENTICATED', 'DENIED'].includes(this.#session.error?.code ?? '');
    if (this.#mayShow || isRefused) return;
    this.#mayShow = true;
    this.#showSoon();
  }

  #showSoon(): void {
    if (this.#isShowDue) return;
    this.#isShowDue = true;
    void this.#opened.then(() => {
      this.#isShowDue = false;
      const { outgoing, isClosing } = this.#session;
      if (this.#mayShow && !outgoing.isOnline && !isClosing && !this.#saver.hasEnded)
        this.#handles.show([...this.#writes]);
    });
  }

  /** Never rejects. A storage that fails to be read is tried again at the next poll. */
  #pollOnce(): Promise<void> {
    const poll = async (): Promise<void> => {
      await this.#refresh();
      if (this.#closedTabs.size === 0 || !this.#login || performance.now() < this.#successorRetryAt) return;
      const unlock = this.#storage.lock ? await this.#saver.patiently(this.#storage.lock(SUCCESSOR_LOCK)) : () => {};
      if (unlock) await this.#sendInherited().finally(unlock);
    };
    return (this.#poll ??= poll()
      .catch(() => {})
      .then(() => (this.#poll = undefined)));
  }

  /** Reads what other clients have changed, as far as this one needs it now. */
  async #refresh(isFirst = false): Promise<void> {
    const saver = this.#saver;
    const { key, outgoing } = this.#session;
    const tabsIn = (found: Found) => entriesUnder(found, TABS).filter(([tab]) => tab !== key);
    let found = await saver.read([TABS, REVISION]);
    // A client takes its lock before it stores anything. Its writes are read after its lock is seen to be free.
    const tabs = tabsIn(found).map(([tab]) => tab);
    const locks = tabs.length > 0 && this.#storage.locks ? await saver.patiently(this.#storage.locks()) : [];
    const closed = new Set(tabs.filter((tab) => !locks.includes(tab)));
    const isOffline = !outgoing.isOnline && !this.#login;
    const needsCopies = isFirst || (isOffline && unpack(found.get(REVISION)) !== saver.copies.revision);
    const needsWrites = (isOffline || closed.size + this.#inherited > 0) && String(tabsIn(found)) !== this.#tabsRead;
    const hasNews = needsCopies || needsWrites || closed.size !== this.#closedTabs.size;
    if (hasNews) {
      found = await saver.read([TABS, WRITES, ...(needsCopies ? [REVISION, INDEX, VALUES] : [])]);
      if (saver.hasEnded || this.released) return;
      if (needsCopies) saver.copies.load(found);
      this.#tabsRead = String(tabsIn(found));
      this.#readWrites(found);
      this.#showSoon();
    }
    const closedTabs = tabsIn(found).filter(([tab]) => closed.has(tab));
    this.#closedTabs = new Map(closedTabs.map(([tab, bytes]) => [tab, unpack<[number]>(bytes)![0]]));
    this.#setInherited(this.#inheritedWrites().length);
  }

  #readWrites(found: Found): void {
    const writes: StoredWrite[] = [];
    this.#damagedKeys = [];
    for (const [rest, bytes] of entriesUnder(found, WRITES)) {
      const [tab, id] = rest.split('\n') as [string, string];
      try {
        if (tab !== this.#session.key) writes.push(unpackWrite(tab, Number(id), bytes));
      } catch {
        this.#damagedKeys.push(keyOf('write', tab, id));
      }
    }
    // A client's writes keep the order of their ids, even if its clock was set back.
    const latest = new Map<string, number>();
    const timed = writes
      .sort((a, b) => a.id - b.id)
      .map((write) => {
        const time = Math.max(write.madeAt, latest.get(write.tab) ?? 0);
        latest.set(write.tab, time);
        this.#saver.latestMadeAt = Math.max(this.#saver.latestMadeAt, time);
        return { write, time };
      });
    this.#writes = new Set(timed.sort((a, b) => a.time - b.time).map(({ write }) => write));
  }

  #inheritedWrites(): StoredWrite[] {
    return [...this.#writes].filter(({ tab }) => this.#closedTabs.has(tab));
  }

  #setInherited(count: number): void {
    if (this.#saver.hasEnded || this.released) count = 0;
    if (count !== this.#inherited) this.#session.countPending(count - this.#inherited);
    this.#inherited = count;
  }

  /** Needs the successor's lock. */
  async #sendInherited(): Promise<void> {
    const saver = this.#saver;
    // Another client may have sent some before this one got the lock.
    this.#tabsRead = '';
    await this.#refresh();
    const onOutcome = (write: StoredWrite): void => {
      this.#writes.delete(write);
      this.#setInherited(this.#inherited - 1);
    };
    while (this.#inherited > 0) {
      if (!this.#login) return;
      const run = nextRun(this.#inheritedWrites());
      const { tab } = run[0]!;
      const successor = (this.#successor = new Successor(
        this.#session,
        this.#dialer,
        saver,
        tab,
        this.#closedTabs.get(tab)!,
      ));
      const isDone = await successor.send(run, onOutcome);
      this.#successor = undefined;
      this.#closedTabs.set(tab, successor.epoch);
      // What is in memory no longer says which writes have been sent.
      this.#tabsRead = '';
      if (!isDone) return void (this.#successorRetryAt = performance.now() + SUCCESSOR_RETRY_MS);
    }
    if (saver.hasEnded || this.released) return;
    const tabs = [...this.#closedTabs.keys()];
    const prefixes = tabs.map((tab) => keyOf('write', tab));
    const damaged = this.#damagedKeys.filter((key) => prefixes.some((prefix) => key.startsWith(prefix)));
    await saver.write(prefixes, (changes, found) => {
      for (const key of [...found.keys(), ...tabs.map((tab) => keyOf('tab', tab))])
        if (key !== META) changes.set(key, undefined);
    });
    if (damaged.length === 0) return;
    this.#session.report(
      new MillraceError('INVALID_VALUE', `${damaged.length} writes in the offline store were damaged, and are lost`),
    );
  }

  /** Stops following other clients. */
  #stop(): void {
    clearInterval(this.#pollTimer);
    clearTimeout(this.#connectTimer);
    this.#login = undefined;
    void this.#successor?.stop();
    this.#writes.clear();
    this.#setInherited(0);
  }

  #closeStorage(): void {
    if (this.#storage instanceof IndexedDbStorage) this.#storage.close();
  }
}
