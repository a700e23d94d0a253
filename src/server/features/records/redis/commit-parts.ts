// A commit of several records is published as one message for each of their shards. In each, its changes follow a
// `Begin` that lists all those shards.

import { MessageType } from '../../../../protocol/codec.generated.ts';
import { MessageReader } from '../../../../protocol/message-reader.ts';
import type { PlannedUpdate } from './planned-update.ts';

/** Puts a `Begin` before the commit's first change in each shard, if it has several changes. */
export function markParts(updates: readonly PlannedUpdate[]): void {
  const changing = updates.filter(({ changes }) => changes);
  if (changing.length < 2) return;
  const firsts = new Map(changing.toReversed().map((update) => [update.shard, update]));
  const begin = Uint8Array.of(1 + firsts.size, MessageType.Begin, ...firsts.keys());
  for (const first of firsts.values()) first.changes = Buffer.concat([begin, first.changes!]);
}

/** The shards in which the commits in `changes` have parts, if any commit there has several changes. */
export function shardsOfParts(changes: Buffer): number[] | undefined {
  let shards: number[] | undefined;
  for (const message = new MessageReader(changes); message.next();) {
    while (message.type === MessageType.Begin && message.hasMore) (shards ??= []).push(message.uint());
  }
  return shards;
}
