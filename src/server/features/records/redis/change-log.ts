// The log of changes in Redis. This is a stored format. Each group of shards has one, with these keys after its prefix:
//
//   changes:log      hash: the fields of history/redis/epochs.lua, and topic's id -> its state, as in lua/changes.lua
//   changes:epochs   list: see history/redis/epochs.lua
//   changes:ID       stream: a topic's blocks, each under the number at which it ends
//
// A group is what one script can commit to, so a transaction's changes have one place in one order.

import { MillraceError } from '../../../../protocol/errors.ts';
import type { ReadFailures } from '../../../adapters/read-failures.ts';
import type { Bus } from '../../../adapters/redis/bus.ts';
import { packParts, Parts, type InputWriter, type ScriptPart } from '../../../adapters/redis/parts.ts';
import { defineKeyedScript, type Script } from '../../../adapters/redis/scripts.ts';
import type { Topics } from '../../../config/topics.ts';
import { randomEpoch } from '../../history/epochs.ts';
import { EPOCHS_LUA, epochParts } from '../../history/redis/scripts.ts';
import { Block } from '../log/block.ts';
import { ChangeEncoder } from '../log/change-encoder.ts';
import type { ChangeLog, GrowthListener, LoggedTopic, LogPage, LogQuery, TopicState } from '../log/change-log.ts';
import type { Commit } from '../pipeline/store.ts';
import type { CallKeys } from './planned-update.ts';

const lua = (name: string): URL => new URL(`lua/${name}.lua`, import.meta.url);
const prelude = [EPOCHS_LUA, lua('changes')];
/** What lua/commit.lua needs in order to append, after `EPOCHS_LUA`. */
export const APPEND_CHANGES_LUA = [lua('changes'), lua('append-changes')];
const READ = defineKeyedScript(lua('read-changes'), { prelude });
const TRIM = defineKeyedScript(lua('trim-changes'), { prelude });
const RESET = defineKeyedScript(lua('reset-changes'), { prelude });

const [HASH, EPOCHS, CHANNEL] = ['changes:log', 'changes:epochs', 'logged'];
const PATTERN_AT = 56;

/** The log's part in one call of lua/commit.lua. */
export interface LogAppend {
  write(input: InputWriter, keys: CallKeys): void;
  /** Reads the end of the reply. `isStored` takes a commit's place in the call. */
  onReply(parts: Parts, isStored: (commit: number) => boolean): void;
}

/** While Redis is out of reach, its methods reject with `UNAVAILABLE`. */
export class RedisChangeLog implements ChangeLog {
  readonly #bus: Bus;
  readonly #failures: ReadFailures;
  readonly #encoder: ChangeEncoder;
  /** By topic, as of this node's last commit. */
  readonly #floors = new Map<number, number>();

  constructor(bus: Bus, topics: Topics, failures: ReadFailures) {
    this.#bus = bus;
    this.#failures = failures;
    this.#encoder = new ChangeEncoder(topics, ({ id }) => this.#floors.get(id) ?? 0);
    bus.listen({ onDown: () => this.#encoder.forgetChains() });
  }

  /** Returns nothing if the commits have no change to log. */
  appendOf(commits: readonly Commit[]): LogAppend | undefined {
    const batch = this.#encoder.encode(commits);
    if (!batch) return undefined;
    const { bytes, runs } = batch;
    const topics: LoggedTopic[] = [];
    for (const { topic } of runs) if (!topics.includes(topic)) topics.push(topic);
    return {
      write: (input, keys) => {
        const { server, channelPrefix } = this.#bus;
        keys.other(EPOCHS);
        input
          .text(server)
          .text(`${randomEpoch()}`)
          .text(channelPrefix + CHANNEL);
        input.count(keys.other(HASH)).count(topics.length);
        for (const { id, pattern, persist } of topics) {
          input
            .text(`${id}`)
            .text(pattern)
            .count(keys.other(streamOf(id)))
            .byte(+persist);
        }
        for (let commit = 0, next = 0; commit < commits.length; commit++) {
          let end = next;
          while (runs[end]?.commit === commit) end++;
          for (input.count(end - next); next < end; next++) {
            const run = runs[next]!;
            input
              .count(topics.indexOf(run.topic) + 1)
              .count(run.count)
              .count(run.endIndex);
            input.byte(+run.hasPatch).double(run.copy).bytes(bytes.subarray(run.start, run.end));
          }
        }
      },
      onReply: (parts, isStored) => {
        const base = parts.double();
        for (const { id } of topics) this.#floors.set(id, parts.double());
        if (this.#bus.isUp) batch.onStored(base, ({ commit }) => isStored(commit));
      },
    };
  }

  async read({ epoch, after, bytes }: LogQuery): Promise<LogPage> {
    const keys = [HASH, EPOCHS, ...after.map(([{ id }]) => streamOf(id))];
    const wanted = [epoch ?? '', bytes === 'header' ? '' : bytes, ...after.map(([, number]) => number)];
    const parts = await this.#call(READ, keys, [...epochParts(this.#bus), ...wanted]);
    try {
      return readPage(parts, after);
    } catch (cause) {
      throw this.#failures.report(cause);
    }
  }

  async trim({ id }: LoggedTopic, epoch: number, floor: number): Promise<void> {
    while ((await this.#call(TRIM, [HASH, streamOf(id)], [id, epoch, floor])).number());
  }

  async reset(): Promise<void> {
    await this.#call(RESET, [HASH, EPOCHS], []);
  }

  watch(listener: GrowthListener): () => void {
    return this.#bus.subscribe(CHANNEL, {
      onMessage(message) {
        const news = new Parts(message);
        for (const epoch = news.double(); news.hasMore;) listener(epoch, news.double(), news.double());
      },
    });
  }

  #call(script: Script, keys: readonly string[], input: readonly ScriptPart[]): Promise<Parts> {
    const bus = this.#bus;
    const fullKeys = keys.map((key) => bus.keyPrefix + key);
    return new Promise((resolve, reject) => {
      const answer = (parts?: Parts): void =>
        parts ? resolve(parts) : reject(new MillraceError('UNAVAILABLE', 'Redis is away'));
      if (bus.isUp) bus.call(script, fullKeys, packParts(input), answer);
      else answer();
    });
  }
}

function streamOf(topicId: number): string {
  return `changes:${topicId}`;
}

function readPage(parts: Parts, after: LogQuery['after']): LogPage {
  const problem = parts.text();
  if (problem) throw new Error(problem);
  const [epoch, epochStart, head] = [parts.number(), parts.number(), parts.number()];
  const [epochEnd, time] = [parts.text(), parts.number()];
  const states = new Map<number, TopicState>();
  for (const fields = new Parts(parts.bytes()); fields.hasMore;) {
    const [id, bytes] = [fields.number(), fields.bytes()];
    if (Number.isNaN(id)) continue;
    const [last, total, floor] = [bytes.readDoubleLE(0), bytes.readDoubleLE(8), bytes.readDoubleLE(16)];
    states.set(id, { id, pattern: bytes.toString('utf8', PATTERN_AT), last, total, floor });
  }
  const blocks = after.map(([{ id }]) => {
    const list: Block[] = [];
    for (const each = new Parts(parts.bytes()); each.hasMore;) list.push(new Block(id, each.bytes()));
    return list;
  });
  return { epoch, epochStart, head, epochEnd: epochEnd === '' ? undefined : Number(epochEnd), time, states, blocks };
}
