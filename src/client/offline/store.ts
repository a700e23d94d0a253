import { MillraceError } from '../../protocol/errors.ts';
import type { ConnectionAttempt } from '../../session/attempt.ts';
import type { Dialer } from '../../session/socket.ts';
import { backoffMs, inBackground, type Timer } from '../../session/timers.ts';
import type { ClientSession } from '../client-session.ts';
import type { ClientParts } from '../client.ts';
// With this, the store imports all of the client. esbuild would otherwise cut the client in two, which makes it larger.
import '../device-watch.ts';
import { Commit } from '../records/commit.ts';
import { BaseRecordHandle } from '../records/record-handle.ts';
import type { Replica, Replicas } from '../records/replicas.ts';
import { PendingWrite } from '../records/write-queue.ts';
import { websocketDialer } from '../websocket-dialer.ts';
import { Backlog } from './backlog.ts';
import { contentOf, INDEX, keyOf, META, REVISION, TABS, UNSENT, VALUES, WRITES } from './format.ts';
import { StoredHandles } from './handles.ts';
import type { OfflineHooks } from './hooks.ts';
import { IndexedDbStorage } from './indexed-db.ts';
import { Journal, type Write } from './journal.ts';
import { fingerprintOf, isStranger, ownerOf, type Login } from './owner.ts';
import { Saver } from './saver.ts';
import type { OfflineStorage } from './storage.ts';
import { Successor } from './successor.ts';

/** How often a client looks for what other clients have changed or left in the store, and how often while it waits for them. */
const POLL_MS = 1000;
const WAITING_POLL_MS = 50;
/** Stored copies are shown when the first attempt to connect has failed, or has taken this long. */
const CONNECT_MS = 2000;
/** How long a login waits for closed clients' writes to be sent, so that the first values from the node include them. */
const LOGIN_MS = 3000;
/** How long `stored` waits for the token function, to store whose writes these are. */
const TOKEN_MS = 500;
/** The first and the longest wait after a successor has failed although this client is connected. */
const SUCCESSOR_BACKOFF_MS = [500, 15_000] as const;
/** Held by the one client that is sending what closed clients have left. Each client also holds a lock named by its key. */
const SUCCESSOR_LOCK = 'successor';

/**
 * One client's use of an offline store, which any number of clients may share. Its `Journal` stores the client's writes,
 * and `StoredHandles` its copies. It polls for the other clients' writes, which the `Backlog` puts in order, and starts a
 * `Successor` for those of closed clients.
 */
export class OfflineStore implements OfflineHooks {
  released: Promise<void> | undefined;

  readonly #session: ClientSession;
  readonly #replicas: Replicas;
  readonly #dialer: Dialer;
  readonly #storage: OfflineStorage;
  readonly #saver: Saver;
  readonly #journal: Journal;
  readonly #handles: StoredHandles;
  readonly #backlog: Backlog;
  readonly #opened: Promise<void>;
  readonly #connectTimer: Timer;
  #unlock: (() => void) | undefined;
  /** Set while there is a connection whose user is the store's owner. */
  #login: Login | undefined;
  /** Set by the first write before any login. */
  #tokenNoted: Promise<void> | undefined;
  #mayShow = false;
  #isShowDue = false;

  #poll: Promise<void> | undefined;
  #pollTimer: Timer | undefined;
  #hasPollFailed = false;
  /** How many closed clients' writes are counted in `pendingWrites`. */
  #inherited = 0;
  #successor: Successor | undefined;
  #successorFailures = 0;
  #successorRetryAt = 0;

  constructor(offline: string | OfflineStorage, client: ClientParts, url: string | readonly string[]) {
    const { session, flushes, replicas } = client;
    this.#session = session;
    this.#replicas = replicas;
    this.#dialer = websocketDialer(url);
    this.#storage = typeof offline === 'string' ? new IndexedDbStorage(offline) : offline;
    this.#backlog = new Backlog(session.key);
    this.#opened = Promise.resolve().then(() => this.#open());
    const namesInUse = () => [
      ...this.#handles.names,
      ...[...this.#backlog.writes, ...this.#journal.writes].flatMap(({ parts }) => parts.map(({ name }) => name)),
    ];
    this.#saver = new Saver(
      this.#storage,
      {
        report: session.report,
        namesInUse,
        overtakenBy: (write) => this.#backlog.overtakenBy(write),
        onEnd: () => this.#stop(),
      },
      this.#opened,
    );
    this.#journal = new Journal(session, this.#saver);
    this.#saver.journals.add(this.#journal);
    this.#handles = new StoredHandles(replicas, this.#saver);
    this.#connectTimer = inBackground(setTimeout(() => this.#allowShowing(), CONNECT_MS));

    session.offline = this;
    session.listeners.add({ onAttemptEnd: () => this.#onAttemptEnd() });
    flushes.include(() => (this.#successor ? this.#poll : undefined));
    // The application has been at work while this code was loading.
    for (const exchange of session.exchanges.values()) {
      if (exchange instanceof BaseRecordHandle) this.#handles.add(exchange);
      else if (exchange instanceof PendingWrite || exchange instanceof Commit) this.onWrite(exchange);
    }
    if (session.status === 'closed') this.onClosing();
    else if (session.error) this.#onAttemptEnd();
  }

  get #isStopped(): boolean {
    return this.#saver.hasEnded || this.#session.status === 'closed';
  }

  async stored(): Promise<void> {
    const saver = this.#saver;
    await this.#tokenNoted;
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

  async onLogin(attempt: ConnectionAttempt): Promise<void> {
    const session = this.#session;
    const isCurrent = () => session.attempt === attempt && !this.#isStopped;
    const login = {
      user: ownerOf(session.welcome!.user),
      fingerprint: fingerprintOf(session.helloToken, session.settings.token),
    };
    this.#journal.guard(attempt);
    await this.#opened;
    // A poll that is under way may have read the store before the login.
    await this.#poll;
    await this.#pollOnce();
    if (isCurrent()) await this.#claim(login);
    await this.#poll;
    if (!isCurrent()) return;
    this.#login = login;
    this.#successorFailures = this.#successorRetryAt = 0;
    this.#backlog.onLogin();
    this.#review();
    if (this.#backlog.tabs.size > 0) await atMost(LOGIN_MS, this.#pollOnce());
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
    if (this.#session.epoch === 0) this.#tokenNoted ??= atMost(TOKEN_MS, this.#noteToken());
  }

  mustWait(write: Write): boolean {
    const own = this.#backlog.isAwaited && this.#journal.find(write);
    return own ? this.#backlog.blocks(own) : false;
  }

  onFailure(write: Write, error: unknown): void {
    const failed = this.#journal.find(write);
    if (failed && error instanceof MillraceError) Object.assign(error, { data: contentOf(failed) });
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
      this.#journal.follow(this.#backlog.latestMadeAt, true);
      this.#schedulePoll();
    } catch (error) {
      saver.end(error);
    }
  }

  /** Never rejects. A token function may well fail without a network, and the session reports that. */
  async #noteToken(): Promise<void> {
    const source = this.#session.settings.token;
    try {
      this.#journal.setFingerprint(fingerprintOf(typeof source === 'function' ? await source() : source, source));
    } catch {}
  }

  /** A store belongs to the first user who writes to it or logs in. Any other one's client leaves it as it was. */
  async #claim(login: Login): Promise<void> {
    const saver = this.#saver;
    const [first] = this.#backlog.writes;
    const isTaken = saver.meta![2] === null && first && this.#isFromStranger(first.tab, login);
    if (!isTaken && (await saver.claim(login))) return;
    const message =
      'The offline store belongs to another user, so the client goes on from memory: name a store for each user';
    saver.end(new MillraceError('UNAUTHENTICATED', message));
    this.#handles.hide();
    await saver.withdraw();
  }

  /** A client that has sent anything had logged in as the owner, even if a full store does not say so. */
  #isFromStranger(key: string, login: Login): boolean {
    const { tabs, writes } = this.#backlog;
    if (!isStranger(tabs.get(key)!.fingerprint, login, this.#saver.meta!)) return false;
    return ![...writes].some(({ tab, sentAt }) => tab === key && sentAt !== undefined);
  }

  #onAttemptEnd(): void {
    const wasLoggedIn = this.#login !== undefined;
    this.#login = undefined;
    void this.#successor?.stop();
    this.#handles.onLost();
    if (wasLoggedIn) {
      // The handles may have got running clients' writes from the node since the last poll, and must not show them twice.
      this.#backlog.forget('running');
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
        this.#handles.show([...this.#backlog.writes]);
    });
  }

  #schedulePoll(): void {
    clearTimeout(this.#pollTimer);
    if (this.#isStopped) return;
    const isWaiting = this.#login && this.#backlog.isAwaited && !this.#hasPollFailed && this.#successorFailures === 0;
    this.#pollTimer = inBackground(setTimeout(() => void this.#pollOnce(), isWaiting ? WAITING_POLL_MS : POLL_MS));
  }

  /** Never rejects. A storage that fails is reported once, and is tried again at each poll. */
  #pollOnce(): Promise<void> {
    const poll = async (): Promise<void> => {
      if (this.#isStopped) return;
      try {
        await this.#refresh();
        if (this.#login && this.#backlog.closed.size > 0) await this.#succeed();
        this.#hasPollFailed = false;
      } catch (error) {
        if (!this.#hasPollFailed && !this.#isStopped) this.#session.report(error);
        this.#hasPollFailed = true;
      }
      this.#review();
      this.#schedulePoll();
    };
    return (this.#poll ??= poll().finally(() => (this.#poll = undefined)));
  }

  /** Reads what other clients have changed, and finds out which of them have closed. */
  async #refresh(isFirst = false): Promise<void> {
    const { tabs, closed } = await this.#read(isFirst, isFirst);
    const running = [...tabs.keys()].filter((key) => !closed.has(key));
    if (running.length === 0) return;
    // A client takes its lock before it stores anything. Its last writes are read after its lock is seen to be free.
    const locks = this.#storage.locks ? await this.#saver.patiently(this.#storage.locks()) : [];
    const ended = running.filter((key) => !locks.includes(key));
    if (ended.length === 0) return;
    const backlog = await this.#read(true);
    for (const key of ended) if (backlog.tabs.has(key)) closed.add(key);
    this.#onBacklogChange();
  }

  /** Loads the other clients' writes if they have changed, and likewise the copies while there is no connection. */
  async #read(isForced: boolean, isFirst = false): Promise<Backlog> {
    const [saver, backlog, session] = [this.#saver, this.#backlog, this.#session];
    const isOffline = !session.outgoing.isOnline && !this.#login;
    // Only writes that could not leave can have been overtaken: they had no connection, or were waiting for their turn.
    const mayBeOvertaken = backlog.isAwaited || (isOffline && session.welcome && session.attempt);
    const revisions = await saver.read([TABS, REVISION, ...(mayBeOvertaken ? [keyOf('unsent', session.key)] : [])]);
    if (mayBeOvertaken) this.#journal.failOvertaken(revisions);
    const needsCopies = isFirst || (isOffline && saver.copies.differFrom(revisions));
    if (!isForced && !needsCopies && !backlog.differsFrom(revisions)) return backlog;
    const found = await saver.read([TABS, WRITES, UNSENT, ...(needsCopies ? [REVISION, INDEX, VALUES] : [])]);
    // A client that is closing still has its first writes to put in order.
    if (saver.hasEnded || (this.released && !isFirst)) return backlog;
    if (mayBeOvertaken) this.#journal.failOvertaken(found);
    if (needsCopies) saver.copies.load(found);
    backlog.load(found);
    this.#journal.follow(backlog.latestMadeAt, false);
    this.#onBacklogChange();
    this.#showSoon();
    // A client that has connected may be waiting for this one's writes, so this one does not sit out its backoff.
    const isExpected = !this.#journal.isEmpty && [...backlog.tabs.values()].some(({ isConnected }) => isConnected);
    if (isExpected && !session.attempt) session.startOver('another tab has connected');
    return backlog;
  }

  /** A write that is made from now on already waits for those that have just been found. */
  #onBacklogChange(): void {
    this.#setInherited(this.#backlog.inherited.length);
    this.#review();
  }

  /** Sends those of this client's writes whose turn has come. */
  #review(): void {
    const backlog = this.#backlog;
    const wasWaiting = backlog.isAwaited;
    if (this.#login) backlog.review(backlog.writes.size > 0 ? this.#journal.writes : []);
    if (wasWaiting) this.#replicas.onOpen();
  }

  #setInherited(count: number): void {
    if (this.#isStopped) count = 0;
    if (count !== this.#inherited) this.#session.countPending(count - this.#inherited);
    this.#inherited = count;
  }

  /** Sends closed clients' writes as far as it is their turn, unless another client is doing so. */
  async #succeed(): Promise<void> {
    const backlog = this.#backlog;
    if (performance.now() < this.#successorRetryAt) return backlog.keepWaitingForClosed();
    const unlock = this.#storage.lock ? await this.#saver.patiently(this.#storage.lock(SUCCESSOR_LOCK)) : () => {};
    if (!unlock) return;
    try {
      do {
        backlog.keepWaitingForClosed();
        // Another client may have sent some before this one got the lock.
        await this.#read(true);
        for (const key of Array.from(backlog.closed)) await this.#removeIfDone(key);
        this.#review();
      } while (await this.#sendRun());
    } finally {
      backlog.keepWaitingForClosed();
      unlock();
    }
  }

  /** Resolves to whether there was something to send, and all of it got an outcome. */
  async #sendRun(): Promise<boolean> {
    const backlog = this.#backlog;
    const run = this.#login ? backlog.nextRun(this.#journal.writes) : [];
    if (run.length === 0) return false;
    const { tab } = run[0]!;
    this.#successor = new Successor(this.#session, this.#dialer, this.#saver, tab, backlog.tabs.get(tab)!.epoch);
    const isDone = await this.#successor.send(run, (write) => {
      backlog.writes.delete(write);
      this.#setInherited(this.#inherited - 1);
    });
    this.#successor = undefined;
    if (isDone) this.#successorFailures = 0;
    else this.#successorRetryAt = performance.now() + backoffMs(this.#successorFailures++, ...SUCCESSOR_BACKOFF_MS);
    return isDone;
  }

  /** Removes a closed client from the store if it has nothing left that may be sent, and reports what is lost by that. */
  async #removeIfDone(key: string): Promise<void> {
    if (!this.#login) return;
    const backlog = this.#backlog;
    const writes = [...backlog.writes].filter(({ tab }) => tab === key);
    if (writes.length > 0 && !this.#isFromStranger(key, this.#login)) return;
    const { damaged } = backlog.tabs.get(key)!;
    await this.#saver.write(
      ['tab', 'write', 'unsent'].map((kind) => keyOf(kind, key)),
      (changes, found) => found.forEach((_, each) => each === META || changes.set(each, undefined)),
    );
    backlog.remove(key);
    this.#setInherited(this.#inherited - writes.length);
    const { report } = this.#session;
    for (const write of writes) {
      const message = "A write from the offline store was not sent, since it was made with another user's token";
      report(new MillraceError('UNAUTHENTICATED', message, { topic: write.parts[0]?.name, data: contentOf(write) }));
    }
    if (damaged === 0) return;
    report(new MillraceError('INVALID_VALUE', `${damaged} writes in the offline store were damaged, and are lost`));
  }

  /** Stops following other clients, and waiting for them. */
  #stop(): void {
    clearTimeout(this.#pollTimer);
    clearTimeout(this.#connectTimer);
    this.#login = undefined;
    void this.#successor?.stop();
    this.#backlog.forget('all');
    this.#setInherited(0);
    queueMicrotask(() => this.#replicas.onOpen());
  }

  #closeStorage(): void {
    if (this.#storage instanceof IndexedDbStorage) this.#storage.close();
  }
}

/** Resolves with `work`, which must not reject, or after `ms`. */
function atMost(ms: number, work: Promise<void>): Promise<void> {
  return new Promise((resolve) => {
    const timer = inBackground(setTimeout(resolve, ms));
    void work.then(resolve).then(() => clearTimeout(timer));
  });
}
