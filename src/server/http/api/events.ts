import { encodeEmit, encodeEvent, encodeFlush, encodeKeyedEmit } from '../../../protocol/codec.generated.ts';
import { messageOf, MillraceError, withTopic } from '../../../protocol/errors.ts';
import { isFields } from '../../../protocol/immutable.ts';
import { checkName } from '../../../protocol/names.ts';
import { NO_REPLY } from '../../../protocol/session.ts';
import { NIL } from '../../adapters/watched-map.ts';
import type { Limits } from '../../config/limits.ts';
import { fromJson } from '../../json/json-values.ts';
import { isTurnOver, nextSlice } from '../../support/slices.ts';
import { NO_CONTENT } from '../replies.ts';
import { loggedIn, type HttpCaller } from './caller.ts';
import { unescapePath, type ListFormat } from './input.ts';

/** How many events of a batch are handled between two readings of the clock. */
const EVENTS_PER_STEP = 64;

interface EventInput {
  readonly name: string;
  readonly data: Uint8Array;
}

const BATCH: ListFormat<EventInput> = {
  notList: 'A batch is a list of { "name", "data" }',
  tooLong: (limit) => `A batch can have ${limit} events (limits.operations)`,
  parseItem: parseEvent,
};

export const emitOne = loggedIn(async (caller, rest) => {
  const name = unescapePath(rest);
  checkName(name, caller.limits);
  const data = (await caller.readValue(name))?.value ?? NIL;
  const isKeyed = caller.idempotency && hasHistory(caller, name);
  await caller.session.request({
    encode: (to, id) =>
      isKeyed ? encodeKeyedEmit(to, id, 0, name, '', 1, 0, data) : encodeEmit(to, id, 0, name, data),
  });
  return NO_CONTENT;
});

/** Emits nothing unless every event is valid and allowed. */
export const emitBatch = loggedIn(async (caller) => {
  const { session } = caller;
  const events = await caller.readList(BATCH);
  let count = 0;
  for (const name of new Set(events.map((event) => event.name))) {
    const allowed = session.connection.access.check({ verb: 'emit', kind: 'event', name });
    if (allowed) await allowed;
    if (++count % EVENTS_PER_STEP === 0 && isTurnOver()) await nextSlice();
  }
  session.check();
  // Under a rate limit a batch can take long.
  if (session.connection.rateLimiter) caller.cancelOnDisconnect();
  await emitAll(caller, events).catch((cause: unknown) => {
    throw new MillraceError('OUTCOME_UNKNOWN', `Some of the events may have been emitted. ${messageOf(cause)}`);
  });
  return NO_CONTENT;
});

/** With an idempotency key, which the connection carries, each name's events are numbered, so a repeat adds the missing. */
async function emitAll(caller: HttpCaller, events: readonly EventInput[]): Promise<void> {
  const { session } = caller;
  const counts = new Map<string, number>();
  for (const [index, { name, data }] of events.entries()) {
    const number = caller.idempotency && hasHistory(caller, name) ? (counts.get(name) ?? 0) + 1 : 0;
    if (number > 0) counts.set(name, number);
    const wait = session.notify((to) =>
      number > 0 ? encodeKeyedEmit(to, NO_REPLY, 0, name, '', number, 0, data) : encodeEvent(to, name, data),
    );
    if (wait) await wait;
    if ((index + 1) % EVENTS_PER_STEP === 0 && isTurnOver()) await nextSlice();
  }
  await session.request({ encode: encodeFlush });
}

function hasHistory({ node }: HttpCaller, name: string): boolean {
  return node.httpSessions.config.topics.settingsOf(name).history !== undefined;
}

function parseEvent(item: unknown, index: number, limits: Limits): EventInput {
  if (!isFields(item) || typeof item.name !== 'string' || Object.keys(item).length > ('data' in item ? 2 : 1)) {
    throw new MillraceError('INVALID_VALUE', `Item ${index} of the batch is not { "name", "data" }`);
  }
  checkName(item.name, limits);
  try {
    return { name: item.name, data: fromJson(item.data ?? null, limits) };
  } catch (error) {
    throw withTopic(item.name, error);
  }
}
