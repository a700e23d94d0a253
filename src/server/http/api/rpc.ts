import { encodeCall } from '../../../protocol/codec.generated.ts';
import { MillraceError, RelayedError } from '../../../protocol/errors.ts';
import { checkName } from '../../../protocol/names.ts';
import { NIL } from '../../adapters/watched-map.ts';
import { jsonOf, type JsonText } from '../../json/json-writer.ts';
import { SLICE_BYTES } from '../../support/slices.ts';
import { errorReply, jsonReply } from '../replies.ts';
import { loggedIn, type HttpCaller } from './caller.ts';
import { countParameter, queryOf, unescapePath } from './input.ts';

const DEFAULT_TIMEOUT_MS = 30_000;

export const call = loggedIn(async (caller, rest) => {
  const { session, limits } = caller;
  const name = unescapePath(rest);
  checkName(name, limits);
  const timeout = countParameter(queryOf(caller.request), 'timeout', 1) ?? DEFAULT_TIMEOUT_MS;
  const data = (await caller.readValue(name))?.value ?? NIL;

  caller.cancelOnDisconnect();
  const deadline = setTimeout(() => {
    session.cancel(new MillraceError('TIMEOUT', `The call had no answer in ${timeout} ms`, { topic: name }));
  }, timeout);
  try {
    const answer = await session.request({ encode: (to, id) => encodeCall(to, id, name, data) });
    return jsonReply(200, await jsonOfAnswer(caller, name, answer.encoded()));
  } catch (error) {
    if (!(error instanceof RelayedError && error.encodedData)) throw error;
    return errorReply(error, await jsonOfAnswer(caller, name, error.encodedData));
  } finally {
    clearTimeout(deadline);
  }
});

async function jsonOfAnswer(caller: HttpCaller, topic: string, value: Uint8Array): Promise<JsonText> {
  if (value.length > SLICE_BYTES && !caller.hold(value.length)) {
    const message = 'The call has run, but the node holds too many results to keep this one (limits.bufferedBytes)';
    throw new MillraceError('OUTCOME_UNKNOWN', message, { topic });
  }
  return caller.inSlices(value.length, jsonOf(value));
}
