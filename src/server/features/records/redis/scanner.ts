import { MillraceError } from '../../../../protocol/errors.ts';
import { StoreReadError, type ReadFailures } from '../../../adapters/read-failures.ts';
import type { Bus } from '../../../adapters/redis/bus.ts';
import { defineScript } from '../../../adapters/redis/scripts.ts';
import { luaPatternOf, rangeOf } from '../../../adapters/redis/selectors.ts';
import { compareKeys } from '../../../support/sorted-map.ts';
import type { RecordChanges, Scan, ScanCallback, ScanPage } from '../adapter.ts';
import type { CommitCaller, CommitReply } from './commit-call.ts';
import { DraftPage, type DraftRecord } from './draft-page.ts';
import type { EntryCache } from './entry-cache.ts';
import { decodeEntry, decodeHead, hasPatches, storedBytesOf, type StoredEntry } from './layout.ts';
import { PlannedUpdate, readOf } from './planned-update.ts';

const LIST = defineScript(new URL('lua/list.lua', import.meta.url));

/** Names spread evenly but not exactly so. Each of several groups is asked for this many times its share of a page. */
const SHARE_FACTOR = 1.5;

/** What a scan needs of a group's store. */
export interface ScannedGroup {
  readonly bus: Bus;
  readonly caller: CommitCaller;
}

export function redisUnreachable(topic: string): MillraceError {
  return new MillraceError('UNAVAILABLE', 'Redis is away: try again later', { topic });
}

/** Runs a node's scans. It must be given every change that is delivered on the node. */
export class Scanner {
  readonly #failures: ReadFailures;
  readonly #cache: EntryCache;
  readonly #drafts = new Map<DraftPage, readonly ScannedGroup[]>();

  constructor(failures: ReadFailures, cache: EntryCache) {
    this.#cache = cache;
    this.#failures = failures;
  }

  /** The page has the records of `groups` only. */
  scan(groups: readonly ScannedGroup[], scan: Scan, done: ScanCallback): void {
    const draft = new DraftPage(scan);
    this.#drafts.set(draft, groups);
    const finish: ScanCallback = (page) => {
      this.#drafts.delete(draft);
      done(page);
    };
    new RunningScan(groups, scan, draft, this.#failures, this.#cache, finish).start();
  }

  onChanges(group: ScannedGroup, name: string, changes: RecordChanges): void {
    if (this.#drafts.size === 0) return;
    for (const [draft, groups] of this.#drafts) if (groups.includes(group)) draft.onChanges(name, changes);
  }
}

/** A script must declare its keys, so a scan first lists the names of every group and merges them, and then reads those. */
class RunningScan {
  readonly #groups: readonly ScannedGroup[];
  readonly #scan: Scan;
  readonly #draft: DraftPage;
  readonly #failures: ReadFailures;
  readonly #cache: EntryCache;
  readonly #done: ScanCallback;
  readonly #listed = new Map<string, ScannedGroup>();
  #unanswered = 0;
  #error: MillraceError | undefined;

  constructor(
    groups: readonly ScannedGroup[],
    scan: Scan,
    draft: DraftPage,
    failures: ReadFailures,
    cache: EntryCache,
    done: ScanCallback,
  ) {
    this.#groups = groups;
    this.#scan = scan;
    this.#draft = draft;
    this.#failures = failures;
    this.#cache = cache;
    this.#done = done;
  }

  start(): void {
    const { selector, names } = this.#scan;
    const count = this.#groups.length;
    const input = [
      ...rangeOf(this.#scan),
      luaPatternOf(selector),
      count > 1 ? Math.ceil((SHARE_FACTOR * names) / count) + 1 : names,
    ];
    const draft = this.#draft;
    this.#unanswered = count;
    for (const group of this.#groups) {
      group.bus.run(LIST, [`${group.bus.keyPrefix}names`], input, (parts) => {
        if (parts) {
          const [why, last] = [parts.text(), parts.text()];
          if (why) this.#error = this.#failures.report(new Error(why), selector);
          if (last && (draft.end === undefined || compareKeys(last, draft.end) < 0)) draft.end = last;
          while (parts.hasMore) this.#listed.set(parts.text(), group);
        } else this.#error = redisUnreachable(selector);
        this.#onAnswer(() => this.#readListed());
      });
    }
  }

  #readListed(): void {
    const { names: most, withValues, bytes } = this.#scan;
    const { end } = this.#draft;
    const names = [...this.#listed.keys()].filter((name) => end === undefined || compareKeys(name, end) <= 0);
    if (names.length > most) this.#draft.end = names.sort(compareKeys)[most - 1];
    const budget = withValues ? (SHARE_FACTOR * bytes) / this.#groups.length : 0;
    this.#read(new Map(names.slice(0, most).map((name) => [name, 0])), budget);
  }

  /** `sizes` has about the size of each record, or 0. `budget` is what each group may give of those with 0. */
  #read(sizes: ReadonlyMap<string, number>, budget: number): void {
    const byGroup = new Map<ScannedGroup, string[]>();
    for (const name of sizes.keys()) {
      const group = this.#listed.get(name)!;
      if (!byGroup.get(group)?.push(name)) byGroup.set(group, [name]);
    }
    this.#unanswered = byGroup.size;
    if (byGroup.size === 0) this.#finish();
    for (const [group, names] of byGroup) {
      // Redis sends only what a cached large value lacks.
      const bases = names.map((name) => (this.#scan.withValues ? this.#cache.getLarge(name) : undefined));
      // Twice the size leaves room for the record to have grown.
      const commits = names.map((name, index) => ({
        updates: [new PlannedUpdate(readOf(name, bases[index]), true)],
        budget: 2 * sizes.get(name)!,
      }));
      group.caller.send(commits, { budget }, (replies) => {
        for (const [index, name] of names.entries()) this.#onReply(name, replies[index]!, bases[index]);
        this.#onAnswer(() => this.#finish());
      });
    }
  }

  #onReply(name: string, reply: CommitReply, base: StoredEntry | undefined): void {
    const { selector } = this.#scan;
    if (reply.kind === 'lost' || reply.kind === 'unreachable') return void (this.#error = redisUnreachable(selector));
    try {
      this.#draft.set(name, recordIn(reply, base, this.#scan));
    } catch (cause) {
      this.#failures.report(cause, name);
      // Names the selector, since the reader may not be allowed to know the record's name.
      this.#error = new StoreReadError(cause, selector);
    }
  }

  #onAnswer(afterAll: () => void): void {
    if (--this.#unanswered > 0) return;
    if (this.#error) this.#done(this.#error);
    else afterAll();
  }

  #finish(): void {
    const result: ScanPage | Map<string, number> = this.#draft.finish();
    if (result instanceof Map) this.#read(result, 0);
    else this.#done(result);
  }
}

function recordIn(reply: CommitReply, base: StoredEntry | undefined, scan: Scan): DraftRecord | undefined {
  if (base && (reply.kind === 'stored' || (reply.kind === 'found' && reply.found[0]!.kind === 'same')))
    return { ...decodeHead(base.head, base.value), bytes: storedBytesOf(base.head) };
  if (reply.kind !== 'found') throw new Error('why' in reply ? reply.why : reply.kind);
  const found = reply.found[0]!;
  if (found.entry.length === 0) return undefined;
  if (found.kind === 'omitted') return { ...decodeHead(found.entry), bytes: found.bytes };
  const bytes = storedBytesOf(found.entry);
  if (scan.skipsUnloaded && hasPatches(found.entry)) return { ...decodeHead(found.entry), bytes, isSkipped: true };
  return { ...decodeEntry(found.entry, found.items, found.kind === 'tail' ? base : undefined), bytes };
}
