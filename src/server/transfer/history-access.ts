// Reads and writes whole histories a page at a time, for export and import. A failure of the store rejects.

import { MillraceError } from '../../protocol/errors.ts';
import type { Position } from '../../protocol/events.ts';
import { MULTI_WILDCARD } from '../../protocol/names.ts';
import { encodeData } from '../../protocol/values.ts';
import type { Retention } from '../config/topics.ts';
import type { HistoryAdapter, HistoryPage, StoredEvent } from '../features/history/adapter.ts';
import { encodeBody } from '../features/history/stored-event.ts';

const EVERYTHING = { selector: MULTI_WILDCARD, count: Number.MAX_SAFE_INTEGER, bytes: 1024 * 1024 };

export type PastEvent = Omit<StoredEvent, 'number'>;

/**
 * Every event that is kept, with those of a name together and oldest first. No page is empty. `onHead` is called with
 * the position at which each log's pages end, before the adapter delivers any later event.
 */
export async function* eventPagesOf(
  history: HistoryAdapter,
  onHead?: (head: Position) => void,
): AsyncGenerator<readonly PastEvent[]> {
  for (const log of history.logsOf(MULTI_WILDCARD, true)) {
    const [, epoch, head] = await resultOf<Position>((done) =>
      history.head(log, (result) => {
        if (!(result instanceof MillraceError)) onHead?.(result);
        done(result);
      }),
    );
    for (let from: Position = [log, epoch, head, '', 0]; head > 0 && from[3] !== undefined;) {
      const page: HistoryPage = await resultOf<HistoryPage>((done) => history.read({ ...EVERYTHING, from }, done));
      if (page.lost === 0) throw new MillraceError('UNAVAILABLE', 'The store lost data while it was being read');
      if (page.events.length > 0) yield page.events;
      from = page.next;
    }
  }
}

/** Adds events to the history, each with its own time rather than the present. */
export async function putEvents(
  history: HistoryAdapter,
  events: readonly PastEvent[],
  retentionOf: (event: PastEvent) => Omit<Retention, 'pattern'>,
): Promise<void> {
  const put = (event: PastEvent): Promise<void> =>
    new Promise((resolve, reject) => {
      const listener = { onStored: (_: unknown, error?: MillraceError) => (error ? reject(error) : resolve()) };
      history.append({ ...event, persist: true, retention: { ...retentionOf(event), pattern: '' }, listener });
    });
  await Promise.all(events.map(put));
}

/** Drops all events of these names. The `ttl` lets the store forget the names too. */
export function clearHistories(history: HistoryAdapter, names: readonly string[]): Promise<void> {
  const body = encodeBody({ sender: undefined, except: undefined, ttl: undefined, data: encodeData(null) });
  const events = names.map((name) => ({ name, time: Date.now(), body }));
  return putEvents(history, events, () => ({ size: 0, ttl: 1 }));
}

/** Starts a new epoch in each of `logs`, so that clients do not take imported events for ones that they have missed. */
export async function resetEpochs(history: HistoryAdapter, logs: Iterable<number>): Promise<void> {
  for (const log of logs) await resultOf<Position>((done) => history.resetEpochs(log, done));
}

async function resultOf<Result>(ask: (done: (result: Result | MillraceError) => void) => void): Promise<Result> {
  const result = await new Promise<Result | MillraceError>(ask);
  if (result instanceof MillraceError) throw result;
  return result;
}
