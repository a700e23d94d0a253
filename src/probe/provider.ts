import { randomBytes } from 'node:crypto';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { CARRIERS } from './carriers.ts';
import { laneCountOf } from './lanes.ts';
import type { Role } from './role.ts';

/** The node is never more than two of these behind. The probe waits instead, which shows as latency. */
const WINDOW_BYTES = 2 * 1024 * 1024;
const MESSAGE_BYTES = 64;
/** The most messages between two looks at the clock and the control node. */
const SLICE = 2000;
/** How long after the run's end a message that was due within it is still sent. */
const OVERTIME_MS = 250;

/** Sends on a fixed schedule. A message carries the time at which it was due, so a stall counts against all that it held up. */
export const provider: Role = async ({ probeId, order, load, target, meter, clock, signal }) => {
  const { topics, connections, rate, burst, payloadBytes } = load;
  const carrier = CARRIERS[load.kind];
  const names = Array.from({ length: topics }, (_, topic) => `${load.prefix}/${topic}`);
  const filler = randomBytes(payloadBytes)
    .toString('base64')
    .slice(0, Math.max(0, payloadBytes - carrier.stampBytes));
  const place = order.providers.indexOf(probeId);
  const lanes = laneCountOf(load);
  const window = Math.ceil(WINDOW_BYTES / (payloadBytes + MESSAGE_BYTES));
  const total = rate * order.seconds;

  return async () => {
    const startAt = clock();
    const endAt = startAt + order.seconds * 1000;
    const dueAt = (number: number) => startAt + ((number - (number % burst)) * 1000) / rate;
    let flushed = Promise.resolve();
    let number = 0;

    for (let now = startAt; number < total && now < endAt + OVERTIME_MS; now = clock()) {
      signal.throwIfAborted();
      const windowEnd = number - (number % window) + window;
      for (const limit = Math.min(total, windowEnd, number + SLICE); number < limit && dueAt(number) <= now; number++) {
        const lane = number % lanes;
        const stamp = [order.id, place, number, dueAt(number)] as const;
        carrier.send(target.clients[lane % connections]!, names[lane % topics]!, stamp, filler);
        meter.counts.messages++;
      }
      if (number === windowEnd) {
        await flushed;
        flushed = target.flush();
      }
      const idleMs = Math.min(dueAt(number), endAt) - clock();
      await (idleMs > 0 ? sleep(idleMs, undefined, { signal }) : nextTurn());
    }
    await sleep(Math.max(0, endAt - clock()), undefined, { signal });
    await target.flush();
  };
};
