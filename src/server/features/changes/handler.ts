import {
  decodeFollow,
  decodeHandled,
  decodePull,
  decodeReadChanges,
  encodeChangesResult,
  encodeOk,
  MessageType,
} from '../../../protocol/codec.generated.ts';
import { MillraceError } from '../../../protocol/errors.ts';
import type { MessageReader } from '../../../protocol/message-reader.ts';
import { CHANGES } from '../../../protocol/messages.ts';
import type { Value } from '../../../protocol/values.ts';
import type { Action } from '../../access/access.ts';
import type { Limits } from '../../config/limits.ts';
import { compose, type Connection } from '../../connection/connection.ts';
import type { NodeParts } from '../../connection/node-parts.ts';
import { PacedReads } from '../../connection/paced-reads.ts';
import { after, type Wait } from '../../support/wait.ts';
import { STARTS, type ChangeAdapter, type ChangePage } from './adapter.ts';
import type { ConsumerStore } from './consumer-store.ts';
import { Feed, FEED_COUNT, MAX_PAGE_CHANGES, type FeedOptions } from './feed.ts';
import { LogPositions } from './log-positions.ts';

const CONSUMER_NAME = /^[^\p{Cc}\p{Cs}]{1,128}$/u;
/** The longest position that a feed can have is far shorter. */
const MAX_POSITION_LENGTH = 65_536;

/** Handles `Follow`, `Pull`, `Handled` and `ReadChanges`. */
export function serveChanges({ dispatcher }: NodeParts, adapter: ChangeAdapter, consumers: ConsumerStore): void {
  dispatcher.on(MessageType.Follow, (connection, message) => onFollow(connection, message, adapter, consumers));
  dispatcher.on(MessageType.Pull, (connection, message) => feedOf(connection, decodePull(message).id)?.pull());
  dispatcher.on(MessageType.Handled, (connection, message) => {
    const { id, position } = decodeHandled(message);
    const feed = feedOf(connection, id);
    feed?.onHandled(checkPosition(position, feed.action.name));
  });
  dispatcher.on(MessageType.ReadChanges, (connection, message) => onRead(connection, message, adapter));
}

/** Sends a page as the answer to a request, and returns its size. */
export function answerWithPage(connection: Connection, id: number, page: ChangePage): number {
  const { position, isCaughtUp, lag, changes } = page;
  return connection.send(encodeChangesResult(encodeOk(compose(), id), position, isCaughtUp, lag).encoded(changes));
}

function onFollow(
  connection: Connection,
  message: MessageReader,
  adapter: ChangeAdapter,
  consumers: ConsumerStore,
): Wait {
  const { id, selector, options } = decodeFollow(message, connection.limits);
  const feed = new Feed(connection, adapter, consumers, id, selector, checkOptions(options, selector));
  checkFeedCount(connection.stateOf(FEED_COUNT).count, connection.limits, selector);
  // Otherwise a hand-written client that has not listed the capability would silently be sent nothing.
  if (!connection.capabilities.includes(CHANGES)) connection.capabilities = [...connection.capabilities, CHANGES];
  const register = (): Wait => {
    const { access } = connection;
    return after(access.check(feed.secondAction ?? feed.action), () =>
      after(access.check(feed.action), () =>
        // The login may have changed while a rule ran, and `register` checks only the first action again.
        access === connection.access ? connection.register(id, feed.action, () => feed.start()) : register(),
      ),
    );
  };
  return register();
}

function onRead(connection: Connection, message: MessageReader, adapter: ChangeAdapter): Wait {
  const { id, selector, start, limit } = decodeReadChanges(message, connection.limits);
  const reads = connection.stateOf(PacedReads);
  const from = checkFrom(start, selector);
  const query = { selector, from, isResumed: false, limit: Math.min(limit, MAX_PAGE_CHANGES), bytes: reads.pageBytes };
  const action: Action = { verb: 'read', kind: 'record', name: selector };
  return reads.answer<ChangePage>(id, action, {
    fetch: (done) => void adapter.read(query).then(done, done),
    send: (page) => answerWithPage(connection, id, page),
  });
}

function feedOf(connection: Connection, id: number): Feed | undefined {
  const registration = connection.registrations.get(id);
  return registration instanceof Feed ? registration : undefined;
}

function checkOptions(options: { readonly [key: string]: Value | undefined }, selector: string): FeedOptions {
  const consumer = options.consumer ?? undefined;
  if (consumer !== undefined && !(typeof consumer === 'string' && CONSUMER_NAME.test(consumer))) {
    const problem = 'The option "consumer" must be a name of 1 to 128 characters, without control characters';
    throw new MillraceError('INVALID_OPTION', problem, { topic: selector });
  }
  const from = checkFrom(options.from ?? 'now', selector);
  return { from, consumer, isResumed: options.resumed === true, resets: options.reset === true };
}

function checkFrom(from: Value, selector: string): string {
  return STARTS.includes(from as string) ? (from as string) : checkPosition(from, selector);
}

function checkPosition(text: Value, selector: string): string {
  if (typeof text !== 'string' || text.length > MAX_POSITION_LENGTH || !/^\d/.test(text)) {
    const problem = 'The option "from" must be "now", "start", "snapshot" or a position that a node gave';
    throw new MillraceError('INVALID_OPTION', problem, { topic: selector });
  }
  LogPositions.parse(text, selector);
  return text;
}

function checkFeedCount(count: number, { feeds }: Limits, topic: string): void {
  if (count < feeds) return;
  throw new MillraceError('LIMIT_EXCEEDED', `A connection can hold ${feeds} change feeds (limits.feeds)`, { topic });
}
