import { MillraceError } from '../../../../protocol/errors.ts';
import { StoreReadError, type ReadFailures } from '../../../adapters/read-failures.ts';
import type { Bus } from '../../../adapters/redis/bus.ts';
import { packParts } from '../../../adapters/redis/parts.ts';
import { defineKeyedScript } from '../../../adapters/redis/scripts.ts';
import { luaPatternOf, rangeOf } from '../../../adapters/redis/selectors.ts';
import { recordShardsOf } from '../../../adapters/shards.ts';
import { compareKeys } from '../../../support/sorted-map.ts';
import type { Scan, ScanCallback, ScanPage } from '../adapter.ts';
import type { ChangeStream, ShardPosition } from './change-stream.ts';
import type { CommitCaller, CommitReply, Found, PlannedCommit } from './commit-call.ts';
import { LateRecords } from './late-records.ts';
import { decodeEntry, decodeHead, storedBytesOf, tagOf } from './layout.ts';
import { PlannedUpdate, readOf } from './planned-update.ts';

const LIST = defineKeyedScript(new URL('lua/list.lua', import.meta.url), {
  prelude: new URL('lua/shard.lua', import.meta.url),
});

/** Names spread evenly but not exactly so. Each shard is asked for this many times its share of a page. */
const SHARE_FACTOR = 1.5;

/** The names of a page, each with the size of its entry if that is known. */
interface Listing {
  readonly names: ReadonlyMap<string, number>;
  readonly cursor: string | undefined;
}

export function redisUnreachable(topic: string): MillraceError {
  return new MillraceError('UNAVAILABLE', 'Redis is away: try again later', { topic });
}

/**
 * Runs one scan at a time. A script must declare its keys, so a scan first lists the names of every shard and merges
 * them, and then reads those records.
 */
export class Scanner {
  /** While a scan runs, this must get each change that is delivered. */
  lateRecords: LateRecords | undefined;
  readonly #bus: Bus;
  readonly #stream: ChangeStream;
  readonly #caller: CommitCaller;
  readonly #failures: ReadFailures;

  constructor(bus: Bus, stream: ChangeStream, caller: CommitCaller, failures: ReadFailures) {
    this.#bus = bus;
    this.#stream = stream;
    this.#caller = caller;
    this.#failures = failures;
  }

  scan(scan: Scan, done: ScanCallback): void {
    const late = (this.lateRecords = new LateRecords(scan));
    const finish: ScanCallback = (page) => {
      this.lateRecords = undefined;
      done(page);
    };
    this.#list(scan, (listing) => {
      if (listing instanceof MillraceError) return finish(listing);
      this.#read(scan, listing, (page) =>
        finish(page instanceof MillraceError ? page : late.addTo(page, listing.names)),
      );
    });
  }

  #list(scan: Scan, done: (listing: Listing | MillraceError) => void): void {
    const { selector } = scan;
    const shards = recordShardsOf(selector);
    const input = packParts([
      ...rangeOf(scan),
      luaPatternOf(selector),
      Math.ceil((SHARE_FACTOR * scan.names) / shards.length) + 1,
    ]);
    const positions: ShardPosition[] = [];
    const names: string[] = [];
    /** The lowest name after which some shard has more. */
    let end: string | undefined;
    let error: MillraceError | undefined;
    let unanswered = shards.length;
    for (const shard of shards) {
      this.#stream.expectReply(shard);
      const keys = ['state', 'names'].map((name) => this.#bus.keyPrefix + tagOf(shard) + name);
      this.#bus.call(LIST, keys, input, (parts) => {
        if (parts) {
          const [number, why, last] = [parts.double(), parts.text(), parts.text()];
          positions.push({ shard, before: number, after: number });
          if (why) error = this.#failures.report(new Error(why), selector);
          if (last && (end === undefined || compareKeys(last, end) < 0)) end = last;
          while (parts.hasMore) names.push(parts.text());
        } else error = redisUnreachable(selector);
        if (--unanswered === 0)
          this.#stream.handOver(positions, () => done(error ?? listingOf(names, end, scan.names)));
      });
    }
  }

  #read(scan: Scan, { names, cursor }: Listing, done: ScanCallback): void {
    if (names.size === 0) return done({ records: [], cursor });
    if (!this.#bus.isUp) return done(redisUnreachable(scan.selector));
    const commits = Array.from(names, ([name, budget]): PlannedCommit => {
      return { updates: [new PlannedUpdate(readOf(name), true)], budget };
    });
    this.#caller.send(commits, scan.withValues ? SHARE_FACTOR * scan.bytes : 0, (replies) => {
      const result = this.#pageOf(scan, [...names.keys()], cursor, replies);
      if ('names' in result) this.#read(scan, result, done);
      else done(result);
    });
  }

  /** Returns a listing to read again if the replies had no room for a value that belongs on the page. */
  #pageOf(
    { selector, withValues, bytes }: Scan,
    names: readonly string[],
    cursor: string | undefined,
    replies: readonly CommitReply[],
  ): ScanPage | Listing | MillraceError {
    const records: ScanPage['records'][number][] = [];
    const sizes = new Map<string, number>();
    let [size, isComplete] = [0, true];
    for (const [index, name] of names.entries()) {
      const reply = replies[index]!;
      if (reply.kind === 'lost') return redisUnreachable(selector);
      try {
        if (reply.kind !== 'found') throw new Error('why' in reply ? reply.why : reply.kind);
        const found = reply.found[0]!;
        // Twice the size leaves room for the record to grow before it is read again.
        sizes.set(name, 2 * replyBytesOf(found));
        if (found.entry.length === 0) continue;
        const { version, stamp, value, expiresAt } =
          found.kind === 'omitted' ? decodeHead(found.entry) : decodeEntry(found.entry, found.items);
        records.push({ name, version, stamp, value: value?.bytes, expiresAt });
        isComplete &&= !withValues || value !== undefined;
        size += Buffer.byteLength(name) + (withValues ? (value?.size ?? replyBytesOf(found)) : 0);
      } catch (cause) {
        this.#failures.report(cause, name);
        // Names the selector, since the reader may not be allowed to know the record's name.
        return new StoreReadError(cause, selector);
      }
      if (size > bytes) return isComplete ? { records, cursor: name } : { names: sizes, cursor: name };
    }
    return isComplete ? { records, cursor } : { names: sizes, cursor };
  }
}

function listingOf(found: string[], end: string | undefined, most: number): Listing {
  const names = (end === undefined ? found : found.filter((name) => compareKeys(name, end) <= 0)).sort(compareKeys);
  const cursor = names.length > most ? names[most - 1] : end;
  return { names: new Map(names.slice(0, most).map((name) => [name, 0])), cursor };
}

function replyBytesOf(found: Found): number {
  return found.kind === 'omitted' ? found.bytes : storedBytesOf(found.entry);
}
