// The log of changes as rows of a table. This is a stored format. Keys start with U+0006, and have their numbers in
// hexadecimal.
//
//   e               the log's epochs, as JSON
//   t id            `StoredState` as JSON. It is not written with every block, so later blocks may follow its `last`
//   b id TAB end    a block, as in ../log/block.ts

import { setImmediate as nextTurn } from 'node:timers/promises';
import type { MillraceError } from '../../../../protocol/errors.ts';
import type { Row, RowBytes, Table } from '../../../adapters/local/table.ts';
import type { ReadFailures } from '../../../adapters/read-failures.ts';
import type { Topics } from '../../../config/topics.ts';
import { endOfEpoch, withNewEpoch, type Epochs } from '../../history/epochs.ts';
import { keysUnder, readJson, toJson } from '../../history/local/rows.ts';
import { Block, BLOCK_BYTES, HEADER_BYTES, writeHeader, type BlockHeader } from '../log/block.ts';
import { ChangeEncoder, type EncodedBatch, type EncodedRun } from '../log/change-encoder.ts';
import {
  loggedTopicsOf,
  type ChangeLog,
  type GrowthListener,
  type LoggedTopic,
  type LogPage,
  type LogQuery,
} from '../log/change-log.ts';
import type { Commit, CommitOutcome } from '../pipeline/store.ts';

const EPOCHS_KEY = '\u0006e';
const STATES = '\u0006t';
/** A topic's state is written with one block in this many, which bounds how many blocks a start has to read. */
const BLOCKS_PER_STATE = 256;
const REMOVALS_PER_WRITE = 500;

interface StoredState {
  readonly id: number;
  readonly pattern: string;
  last: number;
  total: number;
  floor: number;
  /** Where the last block with a patch ends. */
  patchedAt: number;
  /** The blocks up to this number may be removed. Those up to `held` may once the floor has reached `heldUntil`. */
  removable: number;
  held: number;
  heldUntil: number;
  /** Whether the node last ran without this topic, and so did not log its changes. */
  isClosed: boolean;
}

interface TopicRows {
  readonly state: StoredState;
  readonly table: Table;
  /** What the keys of its blocks start with. */
  readonly prefix: string;
  /** The blocks up to this number are known to be gone. */
  removed: number;
  blocksWritten: number;
}

/** The changes of one call of `commit`, whose parts on disk and in memory are numbered together. */
export interface LogBatch extends EncodedBatch {
  readonly base: number;
  /** Those of the part on disk, once it is written. */
  readonly outcomes?: readonly CommitOutcome[];
}

/**
 * The log of changes of a node that stands alone. A topic's blocks are in the same table as its records, and are written
 * with them. Each start begins an epoch, since the table may be an old copy.
 */
export class TableChangeLog implements ChangeLog {
  readonly #durable: Table;
  readonly #failures: ReadFailures;
  readonly #encoder: ChangeEncoder | undefined;
  readonly #topics = new Map<number, TopicRows>();
  #epochs: Epochs;
  #head: number;
  /** The highest number that `#durable` has. A position of persistent topics goes no further, so it survives a restart. */
  #durableHead: number;
  /** Whether the epoch and the topics have yet to be written, as when the disk was full at the start. */
  #isStartUnwritten = false;
  #listener: GrowthListener | undefined;
  /** The log's own writes, one after another. It never rejects. */
  #writing: Promise<unknown> = Promise.resolve();
  #isClosed = false;

  /** Without a data folder, both tables are the same. A command that only moves data has no `topics`. */
  constructor(durable: Table, memory: Table, topics: Topics | undefined, failures: ReadFailures) {
    this.#durable = durable;
    this.#failures = failures;
    this.#encoder = topics && new ChangeEncoder(topics, ({ id }) => this.#topics.get(id)!.state.floor);
    this.#epochs = readJson<Epochs>(durable, EPOCHS_KEY) ?? [];
    for (const key of Array.from(keysUnder(durable, STATES, STATES))) this.#load(readJson(durable, key)!);
    const lasts = Array.from(this.#topics.values(), ({ state }) => state.last);
    this.#head = this.#durableHead = Math.max(this.#epochs.at(-1)?.[1] ?? 0, ...lasts);
    this.#epochs = withNewEpoch(this.#epochs, this.#head);
    if (topics) this.#configure(loggedTopicsOf(topics), memory);
  }

  /** Returns nothing if the commits have no change to log. */
  batchOf(commits: readonly Commit[]): LogBatch | undefined {
    const batch = this.#encoder?.encode(commits);
    return batch && { ...batch, base: this.#head };
  }

  /** Adds the batch's blocks that belong in `table` to `rows`. Call the result once those have been written. */
  addRows(rows: Row[], table: Table, batch: LogBatch): () => void {
    const time = Date.now();
    const isHere = ({ topic, commit }: EncodedRun): boolean =>
      this.#topics.get(topic.id)!.table === table && !batch.outcomes?.[commit];
    const lastBlocks = new Map<TopicRows, BlockRow>();
    for (const run of batch.runs) {
      if (!isHere(run)) continue;
      const topic = this.#topics.get(run.topic.id)!;
      const end = batch.base + run.endIndex;
      let block = lastBlocks.get(topic);
      if (!block || (block.length >= BLOCK_BYTES && end > block.end)) {
        lastBlocks.set(topic, (block = new BlockRow(topic.prefix, batch, (block ?? topic.state).total, time)));
        rows.push(block);
        if (++topic.blocksWritten % BLOCKS_PER_STATE === 0) rows.push(stateRow(topic.state));
      }
      block.add(run);
      // Noted before the write, so that a trim in the meantime keeps what the patch builds on.
      if (run.hasPatch) topic.state.patchedAt = end;
    }
    const writesStart = this.#isStartUnwritten && table === this.#durable;
    if (writesStart) rows.unshift(...this.#startRows());
    return () => {
      if (writesStart) this.#isStartUnwritten = false;
      batch.onStored(batch.base, isHere);
      for (const [{ state }, { end, total }] of lastBlocks) {
        state.last = end;
        state.total = total;
        this.#head = Math.max(this.#head, end);
        if (table === this.#durable) this.#durableHead = Math.max(this.#durableHead, end);
        this.#listener?.(this.#epochs.at(-1)![0], state.id, end);
      }
    };
  }

  async read({ epoch: asked, after, bytes }: LogQuery): Promise<LogPage> {
    const [epoch, epochStart] = this.#epochs.at(-1)!;
    try {
      return {
        epoch,
        epochStart,
        head: after.every(([{ persist }]) => persist) ? this.#durableHead : this.#head,
        epochEnd: endOfEpoch(this.#epochs, asked ?? epoch, this.#head),
        time: Date.now(),
        states: new Map(Array.from(this.#topics, ([id, { state }]) => [id, { ...state }])),
        blocks: after.map(([{ id }, number]) => readBlocks(this.#topics.get(id)!, number, bytes)),
      };
    } catch (cause) {
      throw this.#failures.report(cause);
    }
  }

  /** redis/lua/trim-changes.lua has the same rule for what may be removed: keep the two in step. */
  trim({ id }: LoggedTopic, epoch: number, floor: number): Promise<void> {
    const topic = this.#topics.get(id)!;
    const { state } = topic;
    if (epoch === this.#epochs.at(-1)![0]) state.floor = Math.max(state.floor, floor);
    if (state.patchedAt <= state.floor) {
      state.removable = state.floor;
    } else if (state.heldUntil <= state.floor) {
      state.removable = Math.max(state.removable, state.held);
      [state.held, state.heldUntil] = [state.floor, state.patchedAt];
    }
    return this.#inOrder(() => this.#removeBlocks(topic));
  }

  async reset(): Promise<void> {
    if (this.#topics.size === 0) return;
    this.#epochs = withNewEpoch([], this.#head);
    this.#durableHead = this.#head;
    for (const { state } of this.#topics.values()) state.floor = state.removable = state.last;
    await this.#inOrder(() => write(this.#durable, this.#startRows()));
    for (const topic of this.#topics.values()) await this.#inOrder(() => this.#removeBlocks(topic));
  }

  watch(listener: GrowthListener): () => void {
    this.#listener = listener;
    return () => (this.#listener = undefined);
  }

  /** Waits for the log's own write, if one is under way. It leaves the tables open. */
  async close(): Promise<void> {
    this.#isClosed = true;
    await this.#writing;
  }

  #load(state: StoredState): void {
    const topic = this.#add(state, this.#durable);
    for (const key of keysUnder(topic.table, topic.prefix, blockKey(topic.prefix, state.last + 1))) {
      const bytes = topic.table.get(key);
      if (!bytes) continue;
      const { end, total, hasPatch } = new Block(state.id, bytes.subarray(0, HEADER_BYTES));
      [state.last, state.total] = [end, total];
      if (hasPatch) state.patchedAt = end;
    }
  }

  #add(state: StoredState, table: Table): TopicRows {
    const topic = { state, table, prefix: `\u0006b${state.id.toString(16)}\t`, removed: 0, blocksWritten: 0 };
    this.#topics.set(state.id, topic);
    return topic;
  }

  #configure(configured: readonly LoggedTopic[], memory: Table): void {
    const closed = [...this.#topics.values()].filter(({ state }) => !configured.some(({ id }) => id === state.id));
    for (const { state } of closed) Object.assign(state, { isClosed: true, floor: state.last, removable: state.last });
    for (const { id, pattern, persist } of configured) {
      const state = this.#topics.get(id)?.state;
      if (!state) {
        const numbers = { last: 0, total: 0, floor: 0, patchedAt: 0, removable: 0, held: 0, heldUntil: 0 };
        this.#add({ id, pattern, ...numbers, isClosed: false }, persist ? this.#durable : memory);
      } else if (state.isClosed) {
        // Changes may have been made that the log lacks. One number stands for them, which every position is before.
        state.isClosed = false;
        state.floor = state.last = this.#durableHead = ++this.#head;
      }
    }
    if (this.#topics.size === 0) return;
    this.#isStartUnwritten = true;
    const start = async (): Promise<void> => {
      await write(this.#durable, this.#startRows());
      this.#isStartUnwritten = false;
      for (const topic of closed) await this.#removeBlocks(topic);
    };
    // The table logs a failure, and the next commit writes the same rows.
    this.#inOrder(start).catch(() => {});
  }

  #startRows(): Row[] {
    const stored = [...this.#topics.values()].filter(({ table }) => table === this.#durable);
    return [{ key: EPOCHS_KEY, bytes: toJson(this.#epochs) }, ...stored.map(({ state }) => stateRow(state))];
  }

  #inOrder(step: () => Promise<void>): Promise<void> {
    const result = this.#writing.then(() => (this.#isClosed ? undefined : step()));
    this.#writing = result.catch(() => {});
    return result;
  }

  async #removeBlocks(topic: TopicRows): Promise<void> {
    const { state, table, prefix } = topic;
    do {
      const rows: Row[] = [stateRow(state)];
      let upTo = state.removable;
      try {
        for (const key of keysUnder(table, prefix, blockKey(prefix, topic.removed + 1))) {
          const end = Number.parseInt(key.slice(prefix.length), 16);
          if (end > upTo) break;
          if (rows.push({ key, bytes: undefined }) > REMOVALS_PER_WRITE) upTo = end;
        }
      } catch (cause) {
        throw this.#failures.report(cause);
      }
      await write(table, rows);
      topic.removed = upTo;
      if (upTo < state.removable) await nextTurn();
    } while (topic.removed < state.removable && !this.#isClosed);
  }
}

/** A block that is being put together, as a row that copies its parts straight into the table. */
class BlockRow implements BlockHeader, Row, RowBytes {
  readonly base: number;
  readonly time: number;
  end = 0;
  total: number;
  count = 0;
  hasPatch = false;
  length = HEADER_BYTES;
  readonly #prefix: string;
  readonly #source: Uint8Array;
  /** The starts and ends of its parts of `#source`. */
  readonly #ranges: number[] = [];
  #key: string | undefined;

  constructor(prefix: string, { base, bytes }: LogBatch, totalBefore: number, time: number) {
    this.#prefix = prefix;
    this.#source = bytes;
    this.base = base;
    this.total = totalBefore;
    this.time = time;
  }

  get key(): string {
    return (this.#key ??= blockKey(this.#prefix, this.end));
  }

  get bytes(): RowBytes {
    return this;
  }

  add({ start, end, count, endIndex, hasPatch }: EncodedRun): void {
    const ranges = this.#ranges;
    if (ranges.at(-1) === start) ranges[ranges.length - 1] = end;
    else ranges.push(start, end);
    this.end = this.base + endIndex;
    this.total += count;
    this.count += count;
    this.hasPatch ||= hasPatch;
    this.length += end - start;
  }

  copy(to: Buffer, start: number): void {
    writeHeader(this, to, start);
    for (let index = 0, at = start + HEADER_BYTES; index < this.#ranges.length; index += 2) {
      const part = this.#source.subarray(this.#ranges[index], this.#ranges[index + 1]);
      to.set(part, at);
      at += part.length;
    }
  }
}

function readBlocks({ state, table, prefix }: TopicRows, after: number, bytes: LogQuery['bytes']): Block[] {
  const blocks: Block[] = [];
  if (after >= state.last) return blocks;
  let size = 0;
  for (const key of keysUnder(table, prefix, blockKey(prefix, after + 1))) {
    const row = table.get(key);
    if (!row) continue;
    const block = new Block(state.id, bytes === 'header' ? row.subarray(0, HEADER_BYTES) : row);
    blocks.push(block);
    if (bytes === 'header' || (size += row.length) >= bytes || block.end >= state.last) break;
  }
  return blocks;
}

function blockKey(prefix: string, end: number): string {
  return prefix + end.toString(16).padStart(14, '0');
}

function stateRow(state: StoredState): Row {
  return { key: STATES + state.id.toString(16), bytes: toJson(state) };
}

function write(table: Table, rows: readonly Row[]): Promise<void> {
  return new Promise((resolve, reject) =>
    table.write(rows, (error?: MillraceError) => (error ? reject(error) : resolve())),
  );
}
