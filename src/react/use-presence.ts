import { useMemo } from 'react';
import type { RoomMember } from '../client/presence/room-subscription.ts';
import type { Source } from './feed.ts';
import { handleStateOf, LOADING, UNUSED, useFeed, type HandleState } from './use-feed.ts';
import { useMembership } from './use-membership.ts';

export interface PresenceState<Meta = unknown> extends HandleState {
  /** Each user once, in the order in which this client learnt of them. */
  readonly members: readonly RoomMember<Meta>[];
}

const LOADING_ROOM = { ...LOADING, members: [] };
const NO_ROOM = { ...UNUSED, members: [] };

/** The members of `room`. With a `meta`, the user is one of them for as long as the component is mounted. */
export function usePresence<Meta = unknown>(room: string | null, meta?: Meta): PresenceState<Meta> {
  const membership = useMembership(room, meta);
  const watched = useFeed(room === null ? null : `room ${room}`, membersOf<Meta>(room!));
  const state = watched ?? (room === null ? NO_ROOM : LOADING_ROOM);

  // The result is live only if both are, and a refusal of either closes it.
  const isBehind = membership && (state.status === 'live' || (membership.status === 'closed' && !state.error));
  const { status, error } = isBehind ? membership : state;
  return useMemo(() => ({ members: state.members, status, error }), [state.members, status, error]);
}

function membersOf<Meta>(room: string): Source<PresenceState<Meta>> {
  return ({ presence }, publish) => {
    const members = new Map<string, RoomMember<Meta>>();
    let isDue = false;
    // One list for all the changes that arrive together, or a crowd would cost its size squared.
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
