import { useEffect, useInsertionEffect, useMemo, useRef } from 'react';
import type { MembershipHandle } from '../client/presence/membership.ts';
import type { RoomMember } from '../client/presence/room-subscription.ts';
import { isEqual } from '../protocol/immutable.ts';
import { decodeValue, encodeValue, type Value } from '../protocol/values.ts';
import { handleStateOf, LOADING, UNUSED, useStore, type HandleState, type OpenStore } from './use-store.ts';

export interface PresenceState<Meta = unknown> extends HandleState {
  /** Each user once, in the order in which this client learnt of them. */
  readonly members: readonly RoomMember<Meta>[];
}

const LOADING_ROOM = { ...LOADING, members: [] };
const NO_ROOM = { ...UNUSED, members: [] };

/** The members of `room`. With a `meta`, the user is one of them for as long as the component is mounted. */
export function usePresence<Meta = unknown>(room: string | null, meta?: Meta): PresenceState<Meta> {
  const membership = useMembership(room, meta);
  const watched = useStore(room === null ? null : `room ${room}`, membersOf<Meta>(room!));
  const state = watched ?? (room === null ? NO_ROOM : LOADING_ROOM);

  // The result is live only if both the subscription and the membership are, and a refusal of either closes it.
  const isBehind = membership && (state.status === 'live' || (membership.status === 'closed' && !state.error));
  const { status, error } = isBehind ? membership : state;
  return useMemo(() => ({ members: state.members, status, error }), [state.members, status, error]);
}

function membersOf<Meta>(room: string): OpenStore<PresenceState<Meta>> {
  return ({ presence }, publish) => {
    const members = new Map<string, RoomMember<Meta>>();
    let isDue = false;
    // One list for all the changes that arrive together, or n joins would take time in proportion to n².
    const refreshSoon = (): void => {
      if (isDue) return;
      isDue = true;
      queueMicrotask(() => {
        isDue = false;
        publish({ ...handleStateOf(handle), members: handle.status === 'closed' ? [] : [...members.values()] });
      });
    };
    const handle = presence.subscribe<Meta>(room, ({ type, id, meta }) => {
      if (type === 'leave') members.delete(id);
      else members.set(id, { id, meta });
      if (handle.status !== 'loading') refreshSoon();
    });
    handle.on('status', refreshSoon);
    if (handle.status === 'closed') refreshSoon();
    return () => handle.close();
  };
}

interface Joined extends HandleState {
  readonly membership: MembershipHandle;
  /** What `snapshotOf` gave for the meta that the node was last sent, or `undefined` if a disconnect may have lost it. */
  readonly sent: { meta: Value | undefined };
}

/**
 * Keeps the user in `room`, with the latest `meta`. Returns `undefined` if there is no room, or no meta to join with.
 */
function useMembership(room: string | null, meta: unknown): HandleState | undefined {
  const isMember = room !== null && meta !== undefined;
  const key = useMemo(() => (isMember ? {} : null), [room, isMember]);
  const committedMeta = useRef(meta);
  useInsertionEffect(() => void (committedMeta.current = meta));

  const joined = useStore<Joined>(key, ({ presence }, publish) => {
    const sent: Joined['sent'] = { meta: snapshotOf(committedMeta.current) };
    const membership = presence.join(room!, committedMeta.current);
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
    if (joined?.membership.status !== 'live') return;
    const snapshot = snapshotOf(meta);
    if (isEqual(joined.sent.meta, snapshot)) return;
    joined.sent.meta = snapshot;
    void joined.membership.update(meta);
  }, [joined, meta]);

  return isMember ? (joined ?? LOADING) : undefined;
}

/**
 * The meta as others will get it. Comparing that finds changes inside a `Set`, a `Map` or anything with `toJSON`. A
 * meta that cannot be sent gives the error's text, so that it is tried, and its refusal reported, only once.
 */
function snapshotOf(meta: unknown): Value {
  try {
    return [decodeValue(encodeValue(meta))];
  } catch (error) {
    return String(error);
  }
}
