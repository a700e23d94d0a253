import { MillraceError } from '../../../protocol/errors.ts';
import { matches } from '../../../protocol/names.ts';
import { samplesOf } from '../../config/samples.ts';
import type { Topics } from '../../config/topics.ts';
import { isTurnOver, nextSlice } from '../../support/slices.ts';
import { compareKeys } from '../../support/sorted-map.ts';
import type { RecordAdapter, ScanPage } from '../records/adapter.ts';
import { ChangeKind, type StoredChange } from '../records/log/block.ts';
import { loggedTopicsOf, type ChangeLog, type LoggedTopic, type LogPage } from '../records/log/change-log.ts';
import { positionLost, STARTS, type ChangePage, type ChangeQuery } from './adapter.ts';
import { Cursor } from './cursor.ts';
import { LogFollower } from './log-follower.ts';
import { encodeItems, itemOf, type Item } from './page-items.ts';
import type { PatchedValues } from './patched-values.ts';
import { countAfter, findStart, isKept } from './retention.ts';
import type { TopicSizes } from './topic-sizes.ts';

/** How many reads of the log a page of a snapshot may take to reach the moment of its scan. */
const MAX_CATCH_UP_READS = 16;
const SCAN_NAMES = 1024;

/** The changes under a selector between two numbers of the log. It ends at the end of a commit. */
interface Stretch {
  readonly page: LogPage;
  readonly changes: readonly StoredChange[];
  readonly end: Cursor;
}

/** A log of changes, and the records whose changes it has. */
export interface LoggedRecords {
  readonly log: ChangeLog;
  readonly records: Pick<RecordAdapter, 'scan'>;
}

/** What the readers of all of a store's logs share. */
export interface ReaderParts {
  readonly topics: Topics;
  readonly patched: PatchedValues;
  readonly sizes: TopicSizes;
}

/** Reads pages from one log. Its methods take the `topics` that keep the changes under the selector. */
export class LogReader {
  readonly #log: ChangeLog;
  readonly #records: LoggedRecords['records'];
  readonly #topics: Topics;
  readonly #configured: readonly LoggedTopic[];
  readonly #follower: LogFollower;
  readonly #patched: PatchedValues;
  readonly #sizes: TopicSizes;

  constructor({ log, records }: LoggedRecords, { topics, patched, sizes }: ReaderParts) {
    this.#log = log;
    this.#records = records;
    this.#topics = topics;
    this.#configured = loggedTopicsOf(topics);
    this.#follower = new LogFollower(log, this.#configured, sizes);
    this.#patched = patched;
    this.#sizes = sizes;
  }

  /** Whether this node knows of anything after `cursor`. */
  hasGrown(topics: readonly LoggedTopic[], cursor: Cursor): boolean {
    return this.#follower.hasGrown(topics, cursor);
  }

  wait(topics: readonly LoggedTopic[], cursor: Cursor, done: () => void): () => void {
    return this.#follower.wait(topics, cursor, done);
  }

  close(): void {
    this.#follower.close();
  }

  async read(asked: ChangeQuery, topics: readonly LoggedTopic[]): Promise<ChangePage> {
    const { selector, from, limit } = asked;
    this.#follower.watch();
    const isNew = STARTS.includes(from);
    const cursor = isNew ? await this.#begin(asked, topics) : Cursor.parse(from, selector);
    const query = { ...asked, isResumed: asked.isResumed || isNew, bytes: limit > 0 ? asked.bytes : 0 };
    if (cursor.name !== undefined && limit > 0) return this.#readSnapshot(query, topics, cursor);

    const { page, changes, end } = await this.#readAfter(query, topics, cursor, query.isResumed && !isNew);
    const start = cursor.moveTo(page.epoch, cursor.number, cursor.name);
    if (limit === 0) return this.#finish(new Uint8Array(0), start, topics, page);
    const items = changes.map((change, index) =>
      itemOf(change, start, change.commitEnd !== changes[index + 1]?.commitEnd),
    );
    return this.#fill(query, topics, items, { page, changes, end });
  }

  async #begin({ from, selector }: ChangeQuery, topics: readonly LoggedTopic[]): Promise<Cursor> {
    const page = await this.#follower.read({ after: topics.map((each) => [each, Number.MAX_SAFE_INTEGER]), bytes: 0 });
    if (from !== 'start') return new Cursor(page.epoch, page.head, from === 'snapshot' ? '' : undefined);
    const starts: [number, number][] = [];
    for (const topic of topics) {
      const excess = await this.#sizes.exactExcess(this.#log, topic, page);
      starts.push([topic.id, await findStart(this.#log, topic, page, excess)]);
    }
    const number = Math.max(Math.min(...starts.map(([, start]) => start)), this.#lastMoved(selector, page));
    return new Cursor(page.epoch, number, undefined, starts);
  }

  /** Throws `POSITION_LOST` unless the log has all the changes of `topics` after `cursor`. */
  async #readAfter(
    query: ChangeQuery,
    topics: readonly LoggedTopic[],
    cursor: Cursor,
    mayShare: boolean,
  ): Promise<Stretch> {
    const { selector, isResumed } = query;
    const after = topics.map((topic) => [topic, cursor.numberIn(topic.id)] as const);
    const wanted = { epoch: cursor.epoch, after, bytes: Math.floor(query.bytes / topics.length) };
    const page = await (mayShare ? this.#follower.readShared(wanted) : this.#follower.read(wanted));
    // Going through a byte of changes takes several times as long as the copying that slices are measured by.
    if (isTurnOver())
      await nextSlice('changes', 4 * page.blocks.flat().reduce((sum, { bytes }) => sum + bytes.length, 1024));

    let end = Math.max(page.head, cursor.number);
    for (const [index, [topic, number]] of after.entries()) {
      const blocks = page.blocks[index]!;
      const { floor = 0, last = 0 } = page.states.get(topic.id) ?? {};
      if (number > (page.epochEnd ?? -1) || (!topic.persist && cursor.epoch !== page.epoch)) {
        throw positionLost(
          selector,
          'The position is from another store, or from before this one lost or replaced data',
        );
      }
      if (
        number < floor ||
        (number < last && blocks.length === 0) ||
        !(isResumed || isKept(topic, blocks, number, page))
      ) {
        throw positionLost(selector, 'The changes after the position are no longer kept ("changes" in topics)');
      }
      if (blocks.length > 0 && blocks.at(-1)!.end < last) end = Math.min(end, blocks.at(-1)!.end);
    }
    if (cursor.number < this.#lastMoved(selector, page)) {
      throw positionLost(selector, 'Changes after the position were kept under a selector that "topics" no longer has');
    }

    const changes: StoredChange[] = [];
    for (const [index, [, number]] of query.limit > 0 ? after.entries() : []) {
      for (const block of page.blocks[index]!) {
        for (const change of block.changes) {
          if (change.number > number && change.number <= end && matches(selector, change.name)) changes.push(change);
        }
      }
    }
    if (topics.length > 1) changes.sort((a, b) => a.number - b.number);
    return { page, changes, end: cursor.moveTo(page.epoch, end, cursor.name) };
  }

  /** The last number of any topic that is no longer configured, and had names of the feed that another topic has now. */
  #lastMoved(selector: string, { states }: LogPage): number {
    let moved = 0;
    for (const { id, pattern, last } of states.values()) {
      if (last <= moved || this.#configured.some((topic) => topic.id === id)) continue;
      const shared = [...samplesOf(selector, [pattern])].filter((sample) => matches(pattern, sample));
      if (shared.some((sample) => loggedTopicsOf(this.#topics, sample).length > 0)) moved = last;
    }
    return moved;
  }

  /**
   * A snapshot goes through the names in order while the log moves on. A page has the changes to the names that are done,
   * and then the next records as they were after those changes. So nothing comes twice or out of order, and the last page
   * leaves the reader with all records as of one moment.
   */
  async #readSnapshot(query: ChangeQuery, topics: readonly LoggedTopic[], from: Cursor): Promise<ChangePage> {
    const { records, lastName } = await this.#scan(query, from.name!);
    const current = new Map<string, Item['source']>(records.map((record) => [record.name, record]));
    const items: Item[] = [];
    let stretch: Stretch | undefined;
    let scannedAt: number | undefined;
    for (let reads = 0, bytes = 0; !stretch || stretch.end.number < scannedAt!; reads++) {
      // The reader is too far behind to use this scan, so it gets only changes for now.
      if (stretch && (reads === MAX_CATCH_UP_READS || bytes > query.bytes))
        return this.#fill(query, topics, items, stretch);
      stretch = await this.#readAfter(query, topics, stretch?.end ?? from, false);
      scannedAt ??= stretch.page.head;
      for (const change of stretch.changes) {
        if (compareKeys(change.name, from.name!) <= 0) {
          items.push(itemOf(change, stretch.end, false));
          bytes += change.end - change.start;
        } else if (lastName === undefined || compareKeys(change.name, lastName) <= 0) {
          if (change.kind === ChangeKind.Deletion || change.kind === ChangeKind.Expiry) current.delete(change.name);
          else current.set(change.name, change);
        }
      }
    }

    const { epoch, number } = stretch.end;
    for (const source of [...current.values()].sort((a, b) => compareKeys(a.name, b.name))) {
      const cursor = new Cursor(epoch, number, source.name);
      items.push({ source, cursor, number, isCurrent: true, isLast: false, value: undefined });
    }
    const end = new Cursor(epoch, number, lastName);
    if (lastName === undefined && items.length > 0) items.push({ ...items.pop()!, cursor: end, number, isLast: true });
    return this.#fill(query, topics, items, { ...stretch, end });
  }

  /**
   * The next records that keep changes. Unless they are the last, it leaves one that it has found for the next page, so
   * that the last page has a record to mark as `last`.
   */
  async #scan(
    { selector, bytes }: ChangeQuery,
    name: string,
  ): Promise<Pick<ScanPage, 'records'> & { lastName?: string }> {
    const records: ScanPage['records'][number][] = [];
    for (let after = name || undefined; ;) {
      const scan = { selector, after, withValues: true, names: SCAN_NAMES, bytes };
      const page = await new Promise<ScanPage | MillraceError>((resolve) => this.#records.scan(scan, resolve));
      if (page instanceof MillraceError) throw page;
      records.push(...page.records.filter((record) => this.#topics.settingsOf(record.name).changes));
      after = page.cursor;
      if (after === undefined) return { records };
      if (records.length > 1) return { records: records.slice(0, -1), lastName: records.at(-2)!.name };
      if (isTurnOver()) await nextSlice();
    }
  }

  /** Makes a page of as many of `items` as fit. */
  async #fill(
    query: ChangeQuery,
    topics: readonly LoggedTopic[],
    items: Item[],
    { page, end }: Stretch,
  ): Promise<ChangePage> {
    const maxCount = Math.min(items.length, query.limit);
    let count = 0;
    // A read ends with a whole block, so it has more than `bytes`. Room for twice that saves reading the block again.
    for (let bytes = 0; count < maxCount && bytes < 2 * query.bytes; count++) {
      const item = items[count]!;
      const { source } = item;
      if ('kind' in source && source.kind >= ChangeKind.Patch) {
        const topic = topics.find(({ id }) => id === source.block.topicId)!;
        item.value = await this.#patched.valueOf(this.#log, source, topic, page.epoch);
        if (!item.value) throw positionLost(query.selector, 'The changes after the position have just been dropped');
      }
      bytes +=
        item.value?.length ??
        ('kind' in source ? source.end - source.start : source.name.length + source.value!.length);
    }
    const last = count < items.length ? items[count - 1]! : undefined;
    const next = last ? last.cursor.moveTo(last.cursor.epoch, last.number, last.cursor.name) : end;
    return this.#finish(encodeItems(items, count), next, topics, page);
  }

  #finish(changes: Uint8Array, next: Cursor, topics: readonly LoggedTopic[], page: LogPage): ChangePage {
    const lag = topics.reduce(
      (sum, topic, at) => sum + countAfter(topic, page.blocks[at]!, next.numberIn(topic.id), page),
      0,
    );
    return { changes, position: next.text(), isCaughtUp: lag === 0 && next.name === undefined, lag };
  }
}
