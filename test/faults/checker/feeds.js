import { duplicatesIn, outOfOrder } from './operations.js';

/**
 * Checks the change feeds against the stored records, whose `log` lists the ids of the writes that were applied. A feed
 * must have each of those once and in order. The consumer must have each at least once, and the first times in order.
 * Only a loss of Redis's data may end either.
 */
export function checkFeeds({ feeds, consumer, loss }, { stored }) {
  const check = ({ reader, writes, failure }, mayRepeat) => {
    if (failure)
      return loss && isLoss(failure, mayRepeat) ? [] : [`error: the feed of ${reader} ended with ${failure}`];
    return [...stored].flatMap(([name, record]) => {
      const ids = writes.filter((write) => write.name === name).map(({ id }) => id);
      return checkIds(reader, record?.value.log ?? [], mayRepeat ? [...new Set(ids)] : ids);
    });
  };
  // A handle that takes a consumer over cannot know what the one before it saw of the data that Redis has lost.
  const held = new Set([...stored.values()].flatMap((record) => record?.value.log ?? []));
  const kept = loss ? { ...consumer, writes: consumer.writes.filter(({ id }) => held.has(id)) } : consumer;
  const isForgotten = loss?.from === -Infinity;
  return [...feeds.flatMap((feed) => check(feed, false)), ...(isForgotten ? [] : check(kept, true))];
}

/** A consumer whose own record is lost counts as removed. */
function isLoss(code, isConsumer) {
  return code === 'POSITION_LOST' || (isConsumer && code === 'NOT_FOUND');
}

function checkIds(reader, log, ids) {
  const [applied, got] = [new Set(log), new Set(ids)];
  const reordered = outOfOrder(
    log,
    [...got].filter((id) => applied.has(id)),
    () => '',
  );
  return [
    ...log.filter((id) => !got.has(id)).map((id) => `lost: the feed of ${reader} never got ${id}`),
    ...duplicatesIn(ids).map((id) => `doubled: the feed of ${reader} got ${id} twice`),
    ...reordered.map((id) => `reordered: the feed of ${reader} got ${id} after a later write`),
    ...ids
      .filter((id) => !applied.has(id))
      .map((id) => `invented: the feed of ${reader} got ${id}, which is not stored`),
  ];
}
