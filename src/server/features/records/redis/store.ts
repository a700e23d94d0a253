import { MillraceError } from '../../../../protocol/errors.ts';
import type { ReadFailures } from '../../../adapters/read-failures.ts';
import type { Bus } from '../../../adapters/redis/bus.ts';
import type { ShardGroup } from '../../../adapters/redis/cluster.ts';
import { Interests, type InterestsListener } from '../../../adapters/redis/interests.ts';
import { Parts } from '../../../adapters/redis/parts.ts';
import { SHARDS } from '../../../adapters/shards.ts';
import type { Config } from '../../../config/config.ts';
import type { Work } from '../../../support/slices.ts';
import type { Scan, ScanCallback, Write } from '../adapter.ts';
import { decodeLastWrite, type LastWrite } from '../last-write.ts';
import type { SlowLoads } from '../pipeline/slow-loads.ts';
import {
  maxCommitBytes,
  tooManyBytes,
  UNKNOWN_ENTRY,
  type Asker,
  type Commit,
  type CommitOutcome,
  type Entry,
  type RecordStore,
  type Update,
} from '../pipeline/store.ts';
import { RuleWait } from '../pipeline/verdicts.ts';
import { BaseEntry, type KnownWrites } from './base-entry.ts';
import { RedisChangeLog } from './change-log.ts';
import { CommitCaller, type CommitReply, type Found, type PlannedCommit } from './commit-call.ts';
import type { EntryCache } from './entry-cache.ts';
import { ExpirySet } from './expiry-set.ts';
import {
  ABSENT,
  decodeEntry,
  decodeHead,
  decodingLarge,
  hasPatches,
  isLarge,
  storedBytesOf,
  type StoredEntry,
} from './layout.ts';
import { OmittedEntries, REPLY_BYTES } from './omitted-entries.ts';
import { PlannedUpdate, readOf } from './planned-update.ts';
import type { Scanner } from './scanner.ts';
import { Turns } from './turns.ts';
import { WriteGenerations } from './write-generations.ts';

/** The pause before another try while Redis is out of reach. */
export const OUTAGE_PAUSE_MS = 50;
/** The longest pause while every record of a batch waits for its turn. It delays the answers of async rules. */
const TURN_PAUSE_MS = 5;
/**
 * Once this many uncached records in a row have turned out not to exist, the next is assumed not to. A node that mostly
 * makes new records then needs one round trip for each.
 */
const ABSENT_IN_A_ROW = 100;
/** The batches of all groups can fall in one turn of the event loop. A lower share would slow a single busy partition. */
const SHARDED_BATCH_SHARE = 1 / 4;
const NO_ITEMS = new Parts(Buffer.alloc(0));

type Done = (outcomes: readonly CommitOutcome[]) => void;

/** What the stores of all groups share. */
export interface StoreParts {
  readonly config: Config;
  readonly failures: ReadFailures;
  readonly cache: EntryCache;
  readonly loads: SlowLoads;
  readonly scanner: Scanner;
}

/**
 * The records of one group of shards in Redis, which other nodes write to as well. `peek` answers from a cache, and a
 * script in Redis checks each commit against the real entry. An outage asks the pipeline for another try, and a damaged
 * entry fails its own record.
 */
export class RedisRecordStore implements RecordStore {
  /** Gets other nodes' changes. Must be set before anything is subscribed to. */
  listener: Pick<InterestsListener, 'onMessage'> | undefined;
  readonly bus: Bus;
  readonly interests: Interests;
  readonly changeLog: RedisChangeLog;
  readonly expiries: ExpirySet;
  readonly caller: CommitCaller;
  readonly batchShare: number;
  readonly #clock: Pick<RecordStore, 'now'>;
  readonly #scanner: Scanner;
  readonly #config: Config;
  readonly #failures: ReadFailures;
  readonly #generations: WriteGenerations;
  readonly #turns: Turns;
  readonly #cache: EntryCache;
  readonly #loads: SlowLoads;
  readonly #omitted = new OmittedEntries();
  /** Whether a read may be among the requests for the records at which this node waits for its turn. */
  #hasWaitingRead = false;
  #absentInARow = 0;
  #endPause: (() => void) | undefined;

  constructor(group: ShardGroup, { config, failures, cache, loads, scanner }: StoreParts) {
    const { bus, lease } = group;
    this.bus = bus;
    this.interests = new Interests(group, 'records', {
      onMessage: (message) => this.listener?.onMessage(message),
      // While a full Redis refuses this node its channel, the subscribers read again each time that this is called.
      onRefused: () => this.interests.reportGap(),
    });
    this.batchShare = group.shards.length < SHARDS ? SHARDED_BATCH_SHARE : 1;
    this.#clock = lease;
    this.#config = config;
    this.#failures = failures;
    this.#cache = cache;
    this.#loads = loads;
    this.#scanner = scanner;
    this.expiries = new ExpirySet(bus, lease);
    this.changeLog = new RedisChangeLog(bus, config.topics, failures);
    this.#generations = new WriteGenerations(bus, config.limits.repeatMs);
    this.#turns = new Turns(bus, (name, entry) => this.#onTurn(name, entry));
    this.caller = new CommitCaller(bus, this.interests, this.#generations, config);
    bus.listen({ onDown: () => cache.clear() });
  }

  now(): number {
    return this.#clock.now();
  }

  /** While other nodes are ahead at a record, its entry counts as unknown, so that no write is tried on it in vain. */
  peek(name: string, asker?: Asker): Entry {
    const wait = asker && this.#loads.waitFor(name);
    // oxlint-disable-next-line typescript/only-throw-error -- A `RuleWait` is no failure.
    if (wait) throw wait;
    if (this.#turns.isWaiting(name)) return UNKNOWN_ENTRY;
    return this.#cache.get(name) ?? (this.#absentInARow >= ABSENT_IN_A_ROW ? new BaseEntry(ABSENT) : UNKNOWN_ENTRY);
  }

  lastWriteOf(write: Write, base: Entry): LastWrite | undefined {
    return base instanceof BaseEntry ? base.lastWriteOf(write) : undefined;
  }

  rememberedMs(): number {
    return this.#generations.rememberedMs;
  }

  commit(commits: readonly Commit[], done: Done): void {
    if (commits.length === 0) return done([]);
    if (!this.bus.isUp) return void setTimeout(() => done(commits.map(() => 'unreachable')), OUTAGE_PAUSE_MS);
    if (commits.every((commit) => commit.some(({ name }) => this.#turns.isWaiting(name)))) {
      if (!this.#hasWaitingRead) return this.#pause(() => done(commits.map(() => 'again')));
      this.#hasWaitingRead = false;
    }

    const planned = this.#plan(commits);
    this.#turns.onSending();
    const onReplies = (replies: readonly CommitReply[]): void => {
      // What was found is cached last, so that it is still there for the next batch.
      for (const [index, { updates }] of planned.entries())
        if (replies[index]!.kind === 'stored') this.#onStored(updates);
      const outcomes = planned.map(({ updates }, index) => {
        const outcome = this.#outcomeOf(updates, replies[index]!);
        // A fetch is stored only if `#plan` has based it on the cached entry, which is then what it has found.
        return outcome === undefined && isFetch(commits[index]![0]!) ? [updates[0]!.base] : outcome;
      });
      done(outcomes);
    };
    const [log, expiresAt] = [this.changeLog.appendOf(commits), this.expiries.timeToAnnounce(commits)];
    this.caller.send(planned, { budget: REPLY_BYTES, log, expiresAt }, onReplies);
  }

  scan(scan: Scan, done: ScanCallback): void {
    this.#scanner.scan([this], scan, done);
  }

  /** Tells the store that the pipeline has a new request, which a pause for other records' turns must not delay. */
  onRequest(name: string, isRead: boolean): void {
    if (isRead) this.#hasWaitingRead = true;
    if (this.#endPause && (isRead || !this.#turns.isWaiting(name))) queueMicrotask(() => this.#endPause?.());
  }

  async close(): Promise<void> {
    this.#generations.close();
  }

  #pause(then: () => void): void {
    this.#endPause = () => {
      this.#endPause = undefined;
      clearTimeout(timer);
      then();
    };
    const timer = setTimeout(this.#endPause, TURN_PAUSE_MS);
  }

  #onTurn(name: string, entry: Buffer | undefined): void {
    try {
      if (entry && !isLarge(entry)) this.#cache.set(name, decodeEntry(entry, NO_ITEMS));
    } catch {
      // The next commit finds the entry damaged too, and fails.
    }
    this.#endPause?.();
  }

  #plan(commits: readonly Commit[]): PlannedCommit[] {
    const { topics } = this.#config;
    const budgets = this.#omitted.budgetsFor(commits);
    return commits.map((commit) => {
      const { name } = commit[0]!;
      const budget = budgets?.get(name) ?? 0;
      // `peek` hides the cached entry during a wait, but a read need not fetch all of it again.
      const cached = commit.length === 1 && isFetch(commit[0]!) && this.#turns.isWaiting(name) && this.#cache.get(name);
      const updates = cached ? [readOf(name, cached)] : commit;
      const planned = updates.map((each) => new PlannedUpdate(each, topics.settingsOf(each.name).persist));
      return { budget, updates: planned, events: commit.events };
    });
  }

  #outcomeOf(updates: readonly PlannedUpdate[], reply: CommitReply): CommitOutcome {
    if (reply.kind === 'stored') return undefined;
    const { name } = updates[0]!.update;
    if (reply.kind === 'lost') return 'inDoubt';
    if (reply.kind === 'unreachable') return 'unreachable';
    if (reply.kind === 'found') return this.#onFound(updates, reply.found);
    if (reply.kind === 'wait') {
      for (const [index, { update }] of updates.entries()) if (reply.isWaiting[index]) this.#turns.wait(update.name);
      return 'again';
    }
    if (reply.kind === 'damaged') return this.#failures.report(new Error(reply.why), name);
    this.bus.refusesWrites = true;
    for (const { base } of updates) if (base.expiresAt) this.expiries.onRefused(base.expiresAt);
    return new MillraceError('UNAVAILABLE', `Redis refuses writes: ${reply.why}`, { topic: name });
  }

  #onStored(updates: readonly PlannedUpdate[]): void {
    this.#omitted.delete(updates[0]!.update.name);
    if (!this.bus.isUp) return;
    for (const { update, base, entry } of updates) {
      const { name, next } = update;
      this.#loads.onUsed(name);
      // A deletion does not show that Redis takes writes again, since a full Redis still takes deletions.
      if (next?.value) this.bus.refusesWrites = false;
      if (isLarge(entry)) this.#cache.set(name, decodeHead(entry, (next ?? base).value));
      else if (next || entry.length > 0) this.#cache.setSmall(name, entry);
      else if (base.known) this.#cache.set(name, base);
    }
  }

  #onFound(updates: readonly PlannedUpdate[], found: readonly Found[]): CommitOutcome {
    const entries: Entry[] = [];
    let omittedBytes = 0;
    for (const [index, { update, base }] of updates.entries()) {
      const each = found[index]!;
      if (!base.value && each.kind !== 'same') this.#absentInARow = each.entry.length > 0 ? 0 : this.#absentInARow + 1;
      if (each.kind === 'omitted') {
        omittedBytes += each.bytes;
        continue;
      }
      try {
        const { kind, entry: bytes, items, lastWrites } = each;
        const writers = lastWrites.hasMore ? [...base.assumptions!.keys()] : undefined;
        // Redis sends none that were as expected. They stay known, or a commit might never know all its records' at once.
        const known = writers
          ? new Map(writers.map((id) => [id, lastWriteOrNone(id, lastWrites.bytes())]))
          : base.known;
        const { name } = update;
        const start = kind === 'tail' ? base : undefined;
        if (kind === 'same' || !hasPatches(bytes)) {
          entries.push(this.#keep(name, kind === 'same' ? base : decodeEntry(bytes, items, start), known));
          continue;
        }
        const size = storedBytesOf(bytes);
        const entry = this.#loads.run(name, size, size, this.#keeping(name, decodingLarge(bytes, items, start), known));
        if (!(entry instanceof RuleWait)) entries.push(entry);
      } catch (cause) {
        return this.#failures.report(cause, update.name);
      }
    }
    const { limits } = this.#config;
    if (updates.length > 1 && omittedBytes > maxCommitBytes(limits)) return tooManyBytes(limits);
    if (omittedBytes === 0) this.#omitted.delete(updates[0]!.update.name);
    else this.#omitted.add(updates[0]!.update.name, omittedBytes);
    if (entries.length < updates.length) return 'again';
    for (const { update } of updates) this.#loads.onUsed(update.name);
    return entries;
  }

  #keep(name: string, stored: StoredEntry, known: KnownWrites | undefined): Entry {
    if (this.bus.isUp) this.#cache.set(name, stored, known);
    return new BaseEntry(stored, known);
  }

  *#keeping(name: string, decoding: Work<StoredEntry>, known: KnownWrites | undefined): Work<Entry> {
    return this.#keep(name, yield* decoding, known);
  }
}

function lastWriteOrNone(writerId: string, bytes: Buffer): LastWrite | undefined {
  return bytes.length > 0 ? decodeLastWrite(writerId, bytes, 0) : undefined;
}

function isFetch({ base, turn }: Update): boolean {
  return base === UNKNOWN_ENTRY && turn === 'none';
}
