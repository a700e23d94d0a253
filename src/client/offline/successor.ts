import { MillraceError } from '../../protocol/errors.ts';
import { INVALID_STAMP } from '../../protocol/records.ts';
import type { Welcome } from '../../protocol/session.ts';
import { readClock } from '../../session/clock.ts';
import type { Dialer } from '../../session/socket.ts';
import { ClientSession } from '../client-session.ts';
import { Commit, type Parts } from '../records/commit.ts';
import { Edit } from '../records/edit.ts';
import { mergeFunctionOf } from '../records/merge.ts';
import { Replicas } from '../records/replicas.ts';
import type { WriteIntent } from '../records/write-queue.ts';
import { contentOf, type StoredWrite } from './format.ts';
import type { OfflineHooks } from './hooks.ts';
import { Journal, LeftInStore, overtakenError, type Write } from './journal.ts';
import { ownerOf } from './owner.ts';
import type { Saver } from './saver.ts';

/** The age of a write that seems to have been sent in the future: more than any node remembers. */
const UNKNOWN_AGE_MS = 2 ** 40;

/**
 * Sends writes that a closed client has left. It connects with that client's key and uses its ids, so to the node it is
 * that client after a reconnect, and a write that was applied already is recognised. It makes one connection, to the address
 * that `client` is connected to, and ends with it.
 */
export class Successor extends ClientSession {
  readonly #client: ClientSession;
  readonly #saver: Saver;
  readonly #replicas = new Replicas(this);
  readonly #journal: Journal;
  #id = 0;

  /** `epoch` is the last one that the store has for the key. */
  constructor(client: ClientSession, dialer: Dialer, saver: Saver, key: string, epoch: number) {
    super({ ...dialer, addresses: [client.address] }, { ...client.settings, queueBytes: Infinity });
    this.key = key;
    // The node skips writes with a lower epoch than it has seen, and a failing store may have missed some.
    this.epoch = Math.max(epoch, Date.now());
    this.#client = client;
    this.#saver = saver;
    this.#journal = new Journal(this, saver, true);
    this.errorListeners.add(client.report);
    this.listeners.add({ onAttemptEnd: () => queueMicrotask(() => void this.stop()) });
  }

  override nextId(): number {
    return this.#id;
  }

  override onWelcome(welcome: Welcome): void {
    // The token function may have begun to return another user's token.
    if (ownerOf(welcome.user) !== ownerOf(this.#client.welcome!.user)) return void this.stop();
    this.#journal.guard(this.attempt!);
    super.onWelcome(welcome);
  }

  /** Calls `onOutcome` for each write that is applied or has failed. Resolves to whether all were, and disconnects. */
  async send(writes: readonly StoredWrite[], onOutcome: (write: StoredWrite) => void): Promise<boolean> {
    const journal = this.#journal;
    let remaining = writes.length;
    const outcomes = writes.map(async (write) => {
      try {
        await this.#enqueue(write);
      } catch (error) {
        if (error instanceof LeftInStore) return;
        const { code, message, topic = write.parts[0]?.name } = error as MillraceError;
        const text = `A write from the offline store failed: ${message}`;
        this.#client.report(new MillraceError(code, text, { topic, data: contentOf(write) }));
      }
      remaining--;
      onOutcome(write);
    });
    const hooks: Partial<OfflineHooks> = {
      onWrite: (write: Write) => journal.onWrite(write),
      onOutcome: (write: Write, isApplied) => journal.onOutcome(write, isApplied),
      onClosing: () => journal.onClosing(),
      mustWait: () => false,
      onFailure() {},
      onWhole() {},
    };
    // It has no handles, so the other hooks are never called.
    this.offline = hooks as OfflineHooks;
    this.#saver.journals.add(journal);
    await Promise.all(outcomes);
    await Promise.all([this.stop(), this.#saver.save()]);
    this.#saver.journals.delete(journal);
    return remaining === 0;
  }

  /** The writes that have no outcome stay in the store. */
  stop(): Promise<void> {
    return this.close(new MillraceError('CLOSED', 'The client was closed'));
  }

  async #enqueue(stored: StoredWrite): Promise<void> {
    const { id, sentAt, parts, commit } = stored;
    const age = sentAt === undefined ? undefined : Date.now() - sentAt;
    const since = age === undefined ? undefined : readClock() - (age < 0 ? UNKNOWN_AGE_MS : age);
    this.#id = id;
    if (!commit) {
      const { name, edit, ifVersion, ttl, merge, base } = parts[0]!;
      const rebase = merge === undefined ? undefined : rebaseOf(merge);
      const write = this.#replicas
        .getOrCreate(name)
        .enqueue({ edit, ifVersion, ttl, merge, ...(rebase && { rebase }) });
      // The node answers a whole value with `Conflict` and the record, which is then compared with `base`.
      Object.assign(write, { base, baseStamp: INVALID_STAMP, unansweredSince: since });
      this.#adopt(write, stored);
      await write.result!.promise;
      return;
    }
    const reads = new Map(commit.reads.map(([name, stamp]) => [name, { version: 0, stamp, value: undefined }]));
    const sender = new Commit(this.#replicas);
    const outcome = sender.send(
      { reads: reads.size > 0 ? reads : undefined, writes: parts, events: commit.events } as Parts,
      false,
    );
    sender.sentAt = since;
    this.#adopt(sender, stored);
    const isOutdated = await outcome.finally(() => sender.end());
    if (isOutdated) throw functionIsGone('A record that the transaction read');
  }

  #adopt(write: Write, stored: StoredWrite): void {
    this.#journal.adopt(write, stored);
    // By then the journal gets the outcome, and there is no connection yet.
    if (stored.isOvertaken) queueMicrotask(() => write.onFail(overtakenError(stored)));
  }
}

/** What becomes of a whole value if the record is no longer what it was made from. */
function rebaseOf(merge: string): NonNullable<WriteIntent['rebase']> {
  return (base, local, remote) => {
    if (merge === 'function') throw functionIsGone('The record');
    const merged = local === undefined ? remote : mergeFunctionOf(merge)({ base, local, remote });
    return merged === undefined ? Edit.DELETE : Edit.put(merged);
  };
}

function functionIsGone(what: string): MillraceError {
  return new MillraceError(
    'CONFLICT',
    `${what} has changed, and the function that would run again ended with its client`,
  );
}
