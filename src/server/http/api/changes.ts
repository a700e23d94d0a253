import { readChange, type Change } from '../../../protocol/changes.ts';
import { decodeChangesResult, encodeReadChanges } from '../../../protocol/codec.generated.ts';
import type { MessageReader } from '../../../protocol/message-reader.ts';
import { checkSelector } from '../../../protocol/names.ts';
import { JsonWriter, type JsonText } from '../../json/json-writer.ts';
import type { Work } from '../../support/slices.ts';
import { jsonReply } from '../replies.ts';
import { loggedIn } from './caller.ts';
import { countParameter, queryOf, unescapePath } from './input.ts';

const DEFAULT_LIMIT = 100;

export const getChanges = loggedIn(async (caller, rest) => {
  const selector = checkSelector(unescapePath(rest), caller.limits);
  const query = queryOf(caller.request);
  const limit = countParameter(query, 'limit', 1) ?? DEFAULT_LIMIT;
  caller.cancelOnDisconnect();
  const page = await caller.session.request({
    encode: (to, id) => encodeReadChanges(to, id, selector, query.get('from') ?? 'now', limit),
    isRead: true,
  });
  return jsonReply(200, await caller.inSlices(page.end, pageOf(page)));
});

/** Reads the next `Change` of a page, and leaves its value encoded. */
export function nextChange(fields: MessageReader): Change<Uint8Array> {
  return readChange(fields, () => fields.encoded());
}

export function* writeChange(text: JsonWriter, { value, ...others }: Change<Uint8Array>): Work<void> {
  const json = JSON.stringify(others);
  if (!value) return text.add(json);
  text.add(`${json.slice(0, -1)},"value":`);
  yield* text.value(value);
  text.add('}');
}

function* pageOf(fields: MessageReader): Work<JsonText> {
  const { position, isCaughtUp } = decodeChangesResult(fields);
  const text = new JsonWriter();
  text.add('{"changes":[');
  while (fields.hasMore) {
    yield* writeChange(text, nextChange(fields));
    if (fields.hasMore) text.add(',');
  }
  text.add(`],"position":${JSON.stringify(position)},"hasMore":${!isCaughtUp}}`);
  return text.take();
}
