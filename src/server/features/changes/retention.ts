// Which changes a topic's `size` and `ttl` keep. The log holds whole blocks, and a little more than these settings ask
// for, so a feed that begins works out the exact limit.

import type { Block, BlockHeader } from '../records/log/block.ts';
import type { ChangeLog, LoggedTopic, LogPage } from '../records/log/change-log.ts';

/**
 * The number at which the last block ends of which nothing is to be kept, or else the topic's floor. `excess` counts the
 * topic's changes in this log that are past its `size`, from the first that it ever had.
 */
export async function findFloor(log: ChangeLog, topic: LoggedTopic, page: LogPage, excess: number): Promise<number> {
  const state = page.states.get(topic.id);
  if (!state) return 0;
  const isDropped = (block: BlockHeader): boolean => block.total <= excess || hasExpired(topic, block, page);
  const high = topic.ttl || excess > 0 ? state.last : 0;
  return (
    (await findLastBlock((number) => headerAfter(log, topic, number), state.floor, high, isDropped))?.end ?? state.floor
  );
}

/** The number after which the topic's changes are kept. No commit is kept in part. */
export async function findStart(log: ChangeLog, topic: LoggedTopic, page: LogPage, excess: number): Promise<number> {
  // What a topic that is not persistent had in earlier epochs may be incomplete.
  const floor = Math.max(await findFloor(log, topic, page, excess), topic.persist ? 0 : page.epochStart);
  const [block] = (await log.read({ after: [[topic, floor]], bytes: 0 })).blocks[0]!;
  if (!block) return floor;
  const inBlock = excess - (block.total - block.count);
  return inBlock > 0 ? (block.changes[inBlock - 1]?.commitEnd ?? block.end) : floor;
}

/** The header of a topic's first block that ends after `number`. */
export async function headerAfter(
  log: ChangeLog,
  topic: LoggedTopic,
  number: number,
): Promise<BlockHeader | undefined> {
  return (await log.read({ after: [[topic, number]], bytes: 'header' })).blocks[0]![0];
}

/** The last block between two numbers that `isOld`. It is a binary search that starts at the oldest, as mostly none is. */
export async function findLastBlock(
  readAfter: (number: number) => Promise<BlockHeader | undefined>,
  low: number,
  high: number,
  isOld: (block: BlockHeader) => boolean,
): Promise<BlockHeader | undefined> {
  let found: BlockHeader | undefined;
  for (let probe = low; low < high; probe = Math.floor((low + high) / 2)) {
    const block = await readAfter(probe);
    if (block && isOld(block)) low = (found = block).end;
    else high = probe;
  }
  return found;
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
