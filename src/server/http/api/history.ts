import { decodeHistoryResult, decodePastEvent, encodeHistory } from '../../../protocol/codec.generated.ts';
import type { MessageReader } from '../../../protocol/message-reader.ts';
import { checkName } from '../../../protocol/names.ts';
import { JsonWriter, type JsonText } from '../../json/json-writer.ts';
import type { Work } from '../../support/slices.ts';
import { jsonReply } from '../replies.ts';
import { loggedIn } from './caller.ts';
import { countParameter, queryOf, unescapePath } from './input.ts';

const DEFAULT_LIMIT = 100;

export const getHistory = loggedIn(async (caller, rest) => {
  const name = checkName(unescapePath(rest), caller.limits);
  const query = queryOf(caller.request);
  const limit = countParameter(query, 'limit', 1) ?? DEFAULT_LIMIT;
  caller.cancelOnDisconnect();
  const page = await caller.session.request({
    encode: (to, id) => encodeHistory(to, id, name, limit, query.get('before') ?? undefined),
    isRead: true,
  });
  return jsonReply(200, await caller.inSlices(page.end, pageOf(page)));
});

function* pageOf(fields: MessageReader): Work<JsonText> {
  const { hasOlder } = decodeHistoryResult(fields);
  const text = new JsonWriter();
  text.add('{"events":[');
  while (fields.hasMore) {
    text.add(`${JSON.stringify(decodePastEvent(fields)).slice(0, -1)},"data":`);
    yield* text.value(fields.encoded());
    text.add(fields.hasMore ? '},' : '}');
  }
  text.add(`],"hasMore":${hasOlder}}`);
  return text.take();
}
