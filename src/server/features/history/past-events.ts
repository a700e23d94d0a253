// Answers `History`, which asks for the events of one name before a position.

import { decodeHistory, encodeHistoryResult, encodeOk, encodePastEvent } from '../../../protocol/codec.generated.ts';
import { MillraceError, quote } from '../../../protocol/errors.ts';
import type { Position } from '../../../protocol/events.ts';
import type { MessageReader } from '../../../protocol/message-reader.ts';
import { formatPosition, parsePositions } from '../../../protocol/positions.ts';
import type { Topics } from '../../config/topics.ts';
import { compose, type Connection } from '../../connection/connection.ts';
import { PacedReads } from '../../connection/paced-reads.ts';
import type { Wait } from '../../support/wait.ts';
import type { HistoryAdapter, HistoryPage, StoredEvent } from './adapter.ts';
import { decodeBody } from './stored-event.ts';

interface PastQuery {
  readonly name: string;
  readonly limit: number;
  readonly bytes: number;
  readonly connection: Connection;
}

interface PastPage {
  readonly head: Position;
  /** Oldest first. */
  readonly events: readonly StoredEvent[];
  /** Whether there may be older ones. */
  readonly hasMore: boolean;
}

type Done = (page: PastPage | MillraceError) => void;

export function answerHistory(
  connection: Connection,
  message: MessageReader,
  adapter: HistoryAdapter,
  topics: Topics,
): Wait {
  const { id, name, limit, before } = decodeHistory(message, connection.limits);
  const { history, persist } = topics.settingsOf(name);
  const positions = before === undefined ? undefined : parsePositions(before, 'before');
  const reads = connection.stateOf(PacedReads);
  const query = { name, limit, bytes: 2 * reads.pageBytes, connection };
  const fetch = (done: Done): void => {
    const fail = (error: MillraceError): void => queueMicrotask(() => done(error));
    if (!history) return fail(noHistory(name));
    const log = adapter.logsOf(name, persist)[0]!;
    if (!positions) {
      return adapter.head(log, (head) =>
        head instanceof MillraceError ? fail(head) : readUpTo(head, adapter, query, done),
      );
    }
    const [, epoch, number, lastName, nameNumber] = positions.find(([each]) => each === log) ?? [];
    if (epoch === undefined) return fail(foreignPosition(name));
    // A position is just after its event, which is not wanted itself.
    const upTo = lastName === undefined ? number! - 1 : lastName === name ? nameNumber! - 1 : number!;
    readUpTo([log, epoch, Math.max(0, upTo)], adapter, query, done);
  };
  const send = (page: PastPage): number => sendPage(connection, id, page);
  return reads.answer(id, { verb: 'read', kind: 'event', name }, { fetch, send });
}

/**
 * Reads the last events up to a position, and one more to tell whether there are more. A log gives them oldest first, so
 * if they do not fit in a page it is asked again for as many as did.
 */
function readUpTo(end: Position, adapter: HistoryAdapter, query: PastQuery, done: Done, count = query.limit + 1): void {
  const [log, epoch, number] = end;
  const { name, limit, bytes, connection } = query;
  adapter.read(
    { selector: name, from: [log, epoch, number, '', 0], count, bytes, connection },
    (page: HistoryPage | MillraceError) => {
      if (page instanceof MillraceError) return done(page);
      const { events, next, head, lost } = page;
      if (lost === 0) return done(foreignPosition(name));
      if ((next[4] ?? number) < number) return readUpTo(end, adapter, query, done, events.length || count);
      done({ head, events: events.slice(Math.max(0, events.length - limit)), hasMore: events.length === count });
    },
  );
}

function sendPage(connection: Connection, id: number, { head: [log, epoch], events, hasMore }: PastPage): number {
  const message = encodeHistoryResult(encodeOk(compose(), id), hasMore);
  for (const { number, time, body } of events) {
    const { sender, data } = decodeBody(body);
    encodePastEvent(message, formatPosition([log, epoch, number]), time, sender, data);
  }
  return connection.send(message);
}

function noHistory(topic: string): MillraceError {
  const message = `The name ${quote(topic)} keeps no events: give it "history" in the option "topics"`;
  return new MillraceError('INVALID_OPTION', message, { topic });
}

function foreignPosition(topic: string): MillraceError {
  const message = "The position is not one of this name's history as the store has it now: start again without one";
  return new MillraceError('POSITION_LOST', message, { topic });
}
