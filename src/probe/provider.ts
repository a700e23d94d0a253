import { randomBytes } from 'node:crypto';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { MESSAGE_KINDS } from './message-kinds.ts';
import { streamCountOf } from './order-check.ts';
import type { PrepareRun } from './run-context.ts';

/**
 * The probe flushes after each window of this size, and waits when the node is two windows behind. That wait shows as
 * latency.
 */
const WINDOW_BYTES = 2 * 1024 * 1024;
const MESSAGE_BYTES = 64;
/** The most messages that are sent before yielding to the event loop and reading the clock again. */
const SLICE = 2000;
/** How long after the run's end a message that was due within it is still sent. */
const OVERTIME_MS = 250;
/** How often a provider without any connection looks for one. */
const OUTAGE_POLL_MS = 10;

/**
 * Sends on a fixed schedule. A message carries the time at which it was due, so a stall counts against all that it held
 * up.
 */
export const prepareProvider: PrepareRun = async ({ probeId, command, load, target, meter, clock, signal }) => {
  const { topics, connections, rate, burst, payloadBytes } = load;
  const kind = MESSAGE_KINDS[load.kind];
  const names = Array.from({ length: topics }, (_, topic) => `${load.prefix}/${topic}`);
  const filler = randomBytes(payloadBytes)
    .toString('base64')
    .slice(0, Math.max(0, payloadBytes - kind.headerBytes));
  const providerIndex = command.providers.indexOf(probeId);
  const streams = streamCountOf(load);
  const window = Math.ceil(WINDOW_BYTES / (payloadBytes + MESSAGE_BYTES));
  const total = rate * command.seconds;

  return async () => {
    const startAt = clock();
    const endAt = startAt + command.seconds * 1000;
    const dueAt = (number: number) => startAt + ((number - (number % burst)) * 1000) / rate;
    let flushed = Promise.resolve();
    let number = 0;

    for (let now = startAt; number < total && now < endAt + OVERTIME_MS; now = clock()) {
      signal.throwIfAborted();
      // A client would queue the messages, and they would count as sent.
      if (!target.isReachable) {
        await sleep(OUTAGE_POLL_MS, undefined, { signal });
        continue;
      }
      const windowEnd = number - (number % window) + window;
      for (const limit = Math.min(total, windowEnd, number + SLICE); number < limit && dueAt(number) <= now; number++) {
        const stream = number % streams;
        const header = [command.id, providerIndex, number, dueAt(number)] as const;
        kind.send(target.clients[stream % connections]!, names[stream % topics]!, header, filler);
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
