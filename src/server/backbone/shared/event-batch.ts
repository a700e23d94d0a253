import type { NewEvent } from '../history.ts';

/** A batch reaches subscribers all at once, so it must be small beside what they may fall behind. */
const BATCH_BYTES = 256 * 1024;
const BATCH_EVENTS = 1024;

/** Takes from the front of `queue` the events that are to be stored together. */
export function takeBatch(queue: NewEvent[]): NewEvent[] {
  const most = Math.min(queue.length, BATCH_EVENTS);
  let count = 0;
  for (let bytes = 0; count < most && bytes < BATCH_BYTES; count++) {
    bytes += queue[count]!.name.length + queue[count]!.body.length;
  }
  return queue.splice(0, count);
}
