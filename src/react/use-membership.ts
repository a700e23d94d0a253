import { useEffect, useInsertionEffect, useMemo, useRef } from 'react';
import type { MembershipHandle } from '../client/presence/membership.ts';
import { isEqual } from '../protocol/immutable.ts';
import type { Value } from '../protocol/values.ts';
import { handleStateOf, LOADING, useFeed, type HandleState } from './use-feed.ts';

interface Joined extends HandleState {
  readonly membership: MembershipHandle;
  /** The meta that the node was last sent, or `undefined` if a break may have lost it. */
  readonly sent: { meta: unknown };
}

/** Keeps the user in `room`, with the latest `meta`. Returns `undefined` if there is no room, or no meta to join with. */
export function useMembership(room: string | null, meta: unknown): HandleState | undefined {
  const isMember = room !== null && meta !== undefined;
  const key = useMemo(() => (isMember ? {} : null), [room, isMember]);
  const committedMeta = useRef(meta);
  useInsertionEffect(() => void (committedMeta.current = meta));

  const joined = useFeed<Joined>(key, ({ presence }, publish) => {
    const sent = { meta: committedMeta.current };
    const membership = presence.join(room!, sent.meta);
    const refresh = (): void => {
      if (membership.status === 'stale') sent.meta = undefined;
      publish({ ...handleStateOf(membership), membership, sent });
    };
    membership.on('status', refresh);
    refresh();
    return () => membership.close();
  });

  // Only while live: offline, each change would wait in the client's queue, and time out there.
  useEffect(() => {
    if (joined?.membership.status !== 'live' || isSame(joined.sent.meta, meta)) return;
    joined.sent.meta = meta;
    void joined.membership.update(meta);
  }, [joined, meta]);

  return isMember ? (joined ?? LOADING) : undefined;
}

function isSame(a: unknown, b: unknown): boolean {
  return isEqual(a as Value, b as Value);
}
