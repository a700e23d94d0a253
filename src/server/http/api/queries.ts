import { decodeFindResult, decodeRow, encodeFind } from '../../../protocol/codec.generated.ts';
import type { MessageReader } from '../../../protocol/message-reader.ts';
import { checkSelector } from '../../../protocol/names.ts';
import { JsonWriter, type JsonText } from '../../json/json-writer.ts';
import type { Work } from '../../support/slices.ts';
import { jsonReply } from '../replies.ts';
import { loggedIn } from './caller.ts';
import { unescapePath } from './input.ts';

const EMPTY_QUERY = Uint8Array.of(0x80);

export const findRows = loggedIn(async (caller, rest) => {
  const selector = checkSelector(unescapePath(rest), caller.limits);
  const query = (await caller.readValue(selector))?.value ?? EMPTY_QUERY;
  caller.cancelOnDisconnect();
  const result = await caller.session.request({
    encode: (to, id) => encodeFind(to, id, selector, query),
    isRead: true,
  });
  return jsonReply(200, await caller.inSlices(result.end - result.start, jsonOfResult(result)));
});

function* jsonOfResult(result: MessageReader): Work<JsonText> {
  const { count } = decodeFindResult(result);
  const text = new JsonWriter();
  text.add('{"rows":[');
  for (let separator = ''; result.hasMore; separator = ',') {
    const { name, version, value } = decodeRow(result);
    text.add(`${separator}{"name":${JSON.stringify(name)},"value":`);
    yield* text.value(value);
    text.add(`,"version":${version}}`);
  }
  text.add(`],"count":${count}}`);
  return text.take();
}
