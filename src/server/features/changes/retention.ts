// Which changes a topic's `size` and `ttl` keep. The log holds whole blocks, and a little more than these settings ask
// for, so a feed that begins works out the exact limit.

import type { Block, BlockHeader } from '../records/log/block.ts';
import type { ChangeLog, LoggedTopic, LogPage } from '../records/log/change-log.ts';

/** The number at which the last block ends of which nothing is to be kept, or else the topic's floor. */
export async function findFloor(log: ChangeLog, topic: LoggedTopic, page: LogPage): Promise<number> {
  const state = page.states.get(topic.id);
  if (!state) return 0;
  const isDropped = (block: BlockHeader): boolean =>
    block.total <= state.total - topic.size || hasExpired(topic, block, page);
  let [low, high] = [state.floor, topic.ttl || state.total > topic.size ? state.last : 0];
  // A binary search that starts at the oldest block, because mostly nothing is due.
  for (let probe = low; low < high; probe = Math.floor((low + high) / 2)) {
    const [block] = (await log.read({ after: [[topic, probe]], bytes: 'header' })).blocks[0]!;
    if (block && isDropped(block)) low = block.end;
    else high = probe;
  }
  return low;
}

/** The number after which the topic's changes are kept. No commit is kept in part. */
export async function findStart(log: ChangeLog, topic: LoggedTopic, page: LogPage): Promise<number> {
  // What a topic that is not persistent had in earlier epochs may be incomplete.
  const floor = Math.max(await findFloor(log, topic, page), topic.persist ? 0 : page.epochStart);
  const [block] = (await log.read({ after: [[topic, floor]], bytes: 0 })).blocks[0]!;
  if (!block) return floor;
  const excess = (page.states.get(topic.id)?.total ?? 0) - topic.size - (block.total - block.count);
  return excess > 0 ? (block.changes[excess - 1]?.commitEnd ?? block.end) : floor;
}

/** How many of a topic's changes follow `number`. `blocks` are those that were read after it, or after an earlier one. */
export function countAfter(topic: LoggedTopic, blocks: readonly Block[], number: number, page: LogPage): number {
  if (blocks.length === 0) return 0;
  const block = blocks.find(({ end }) => end > number) ?? blocks.at(-1)!;
  const inBlock =
    block.end > number ? block.count - 1 - block.changes.findLastIndex((each) => each.number <= number) : 0;
  return page.states.get(topic.id)!.total - block.total + inBlock;
}

/** Whether all of a topic's changes after `number` are within its `size` and `ttl`. */
export function isKept(topic: LoggedTopic, blocks: readonly Block[], number: number, page: LogPage): boolean {
  const oldest = blocks.find(({ changes }) => changes.at(-1)!.number > number);
  return countAfter(topic, blocks, number, page) <= topic.size && !(oldest && hasExpired(topic, oldest, page));
}

function hasExpired({ ttl }: LoggedTopic, block: BlockHeader, { time }: LogPage): boolean {
  return ttl !== undefined && block.time + ttl <= time;
}
