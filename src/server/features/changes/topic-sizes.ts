import type { BlockHeader } from '../records/log/block.ts';
import type { ChangeLog, LoggedTopic, LogPage } from '../records/log/change-log.ts';
import { findLastBlock, headerAfter } from './retention.ts';

/** Several logs may together keep this much more than `size`, so that trimming them takes a short and rare search. */
const SLACK = 1 / 8;

/** A place between two of a topic's blocks: the number there, and how many changes the topic had had by then. */
type Cut = Pick<BlockHeader, 'end' | 'total'>;

/** By log, how many of a topic's changes are past its `size`. The count holds in that epoch only. */
type Excesses = ReadonlyMap<ChangeLog, { readonly epoch: number; readonly count: number }>;

interface TopicState {
  /** By log, how many changes the topic had had at the last look. */
  readonly totals: Map<ChangeLog, number>;
  excesses: Excesses;
  /** The searches under way, by their slack. */
  readonly searches: Map<number, Promise<Excesses>>;
}

/**
 * Applies a topic's `size` to all of a store's logs together. Their numbers cannot be compared, so the changes that are
 * kept are the latest by their time. A log that is out of reach is not counted, so that the others keep more.
 */
export class TopicSizes {
  readonly #logs: readonly ChangeLog[];
  readonly #states = new Map<LoggedTopic, TopicState>();

  constructor(logs: readonly ChangeLog[]) {
    this.#logs = logs;
  }

  /** How many of the topic's changes in `log` are certainly past its `size`, from the first that it ever had there. */
  async excess(log: ChangeLog, topic: LoggedTopic, page: LogPage): Promise<number> {
    const state = this.#stateOf(topic);
    const slack = topic.size * SLACK;
    state.totals.set(log, page.states.get(topic.id)?.total ?? 0);
    if (state.excesses.get(log)?.epoch !== page.epoch) {
      state.excesses = new Map(state.excesses).set(log, { epoch: page.epoch, count: 0 });
    }
    const kept = sumOf([...state.totals], ([each, total]) => total - (state.excesses.get(each)?.count ?? 0));
    if (kept > topic.size + slack) state.excesses = await this.#search(topic, slack);
    return excessIn(log, topic, page, state.excesses);
  }

  /** Like `excess`, but all the other changes are within `size`. */
  async exactExcess(log: ChangeLog, topic: LoggedTopic, page: LogPage): Promise<number> {
    return excessIn(log, topic, page, await this.#search(topic, 0));
  }

  #stateOf(topic: LoggedTopic): TopicState {
    let state = this.#states.get(topic);
    if (!state) this.#states.set(topic, (state = { totals: new Map(), excesses: new Map(), searches: new Map() }));
    return state;
  }

  #search(topic: LoggedTopic, slack: number): Promise<Excesses> | Excesses {
    if (this.#logs.length === 1) return new Map();
    const { searches } = this.#stateOf(topic);
    if (!searches.has(slack)) {
      const search = findExcesses(this.#logs, topic, slack).finally(() => searches.delete(slack));
      searches.set(slack, search);
    }
    return searches.get(slack)!;
  }
}

function excessIn(log: ChangeLog, topic: LoggedTopic, { epoch, states }: LogPage, excesses: Excesses): number {
  const found = excesses.get(log);
  return Math.max((states.get(topic.id)?.total ?? 0) - topic.size, found?.epoch === epoch ? found.count : 0);
}

/** A binary search for the time since which the logs have had `size` changes together, or up to `slack` more. */
async function findExcesses(logs: readonly ChangeLog[], topic: LoggedTopic, slack: number): Promise<Excesses> {
  const opened = await Promise.allSettled(logs.map((log) => KeptBlocks.open(log, topic)));
  const all = opened.flatMap((result) => (result.status === 'fulfilled' ? result.value : []));
  const total = sumOf(all, ({ last }) => last.total);
  const keptAfter = (cuts: readonly Cut[]): number => total - sumOf(cuts, (cut) => cut.total);
  // The cuts in `early` leave at least `size` changes, unless there are fewer, and those in `late` leave fewer.
  let early = { time: Math.min(...all.map(({ firstTime }) => firstTime)), cuts: all.map(({ first }) => first) };
  let late = { time: Math.max(...all.map(({ page }) => page.time)) + 1, cuts: all.map(({ last }) => last) };
  while (keptAfter(early.cuts) > topic.size + slack && late.time - early.time > 1) {
    const time = Math.floor((early.time + late.time) / 2);
    const [lows, highs] = [early.cuts, late.cuts];
    const cuts = await Promise.all(all.map((blocks, at) => blocks.cutBefore(time, lows[at]!, highs[at]!)));
    if (keptAfter(cuts) >= topic.size) early = { time, cuts };
    else late = { time, cuts };
  }

  // Among the changes of one millisecond, those of the first logs count as the oldest.
  let left = late.time - early.time > 1 ? 0 : Math.max(0, keptAfter(early.cuts) - topic.size);
  return new Map(
    all.map(({ log, page: { epoch } }, at) => {
      const tied = Math.min(left, late.cuts[at]!.total - early.cuts[at]!.total);
      left -= tied;
      return [log, { epoch, count: early.cuts[at]!.total + tied }];
    }),
  );
}

/** The blocks that one log has of a topic, for the length of one search. */
class KeptBlocks {
  readonly log: ChangeLog;
  readonly page: LogPage;
  readonly last: Cut;
  first: Cut;
  firstTime = Infinity;
  readonly #topic: LoggedTopic;
  readonly #headers = new Map<number, Promise<BlockHeader | undefined>>();

  constructor(log: ChangeLog, topic: LoggedTopic, page: LogPage) {
    const { last = 0, total = 0 } = page.states.get(topic.id) ?? {};
    this.log = log;
    this.page = page;
    this.#topic = topic;
    this.first = this.last = { end: last, total };
  }

  static async open(log: ChangeLog, topic: LoggedTopic): Promise<KeptBlocks> {
    const blocks = new KeptBlocks(log, topic, await log.read({ after: [], bytes: 0 }));
    const { floor = 0, last = 0 } = blocks.page.states.get(topic.id) ?? {};
    const oldest = floor < last && (await blocks.#headerAfter(floor));
    if (oldest) [blocks.first, blocks.firstTime] = [{ end: floor, total: oldest.total - oldest.count }, oldest.time];
    return blocks;
  }

  /** The place between `low` and `high` that follows the blocks from before `time`. */
  async cutBefore(time: number, low: Cut, high: Cut): Promise<Cut> {
    const isOld = (block: BlockHeader): boolean => block.time < time && block.end <= high.end;
    return (await findLastBlock((number) => this.#headerAfter(number), low.end, high.end, isOld)) ?? low;
  }

  #headerAfter(number: number): Promise<BlockHeader | undefined> {
    if (!this.#headers.has(number)) this.#headers.set(number, headerAfter(this.log, this.#topic, number));
    return this.#headers.get(number)!;
  }
}

function sumOf<Item>(items: readonly Item[], valueOf: (item: Item) => number): number {
  return items.reduce((sum, item) => sum + valueOf(item), 0);
}
