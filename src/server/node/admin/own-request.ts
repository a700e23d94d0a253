import { MillraceError } from '../../../protocol/errors.ts';
import type { MessageReader } from '../../../protocol/message-reader.ts';
import type { OwnRequests } from '../../features/changes/consumer-store.ts';
import type { HttpSessions, SessionRequest } from '../http-session.ts';

/** Makes one request in the node's own name, to which no rule applies. Rejects with `TIMEOUT` after `timeoutMs`. */
export async function ownRequest(
  sessions: HttpSessions,
  request: SessionRequest,
  timeoutMs?: number,
): Promise<MessageReader> {
  const session = sessions.begin({ isTrusted: true, isHttp: true });
  const giveUp = (): void => session.cancel(new MillraceError('TIMEOUT', `There was no answer in ${timeoutMs} ms`));
  const deadline = timeoutMs === undefined ? undefined : setTimeout(giveUp, timeoutMs);
  try {
    await sessions.logIn(session, undefined);
    return await session.request(request);
  } finally {
    clearTimeout(deadline);
    session.end();
  }
}

export function ownRequestsOf(sessions: HttpSessions): OwnRequests {
  return {
    request: (encode) => ownRequest(sessions, { encode }),
    runExclusive: (key, step) => sessions.runExclusive(key, step),
  };
}
