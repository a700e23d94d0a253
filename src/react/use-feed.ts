import { useCallback, useSyncExternalStore } from 'react';
import type { Handle, HandleStatus } from '../client/handle.ts';
import type { MillraceError } from '../protocol/errors.ts';
import { follow, stateOf, type FeedKey, type Source } from './feed.ts';
import { useClient } from './provider.ts';

export interface HandleState {
  /** `'closed'` without an `error` while the name is `null`. */
  readonly status: HandleStatus;
  /** Why it is `'closed'` or `'stale'`. */
  readonly error: MillraceError | undefined;
}

export const LOADING: HandleState = { status: 'loading', error: undefined };
export const UNUSED: HandleState = { status: 'closed', error: undefined };

export function handleStateOf({ status, error }: Handle): HandleState {
  return { status, error };
}

/**
 * The state of the feed `key`, which is open while the component is mounted. Nothing opens during a render. The result is
 * `undefined` for a `null` key, on a server, while hydrating, and until the feed first publishes.
 */
export function useFeed<State>(key: FeedKey | null, source: Source<State>): State | undefined {
  const client = useClient();
  const isUsed = client !== null && key !== null;
  // The key stands for all that `source` depends on.
  const subscribe = useCallback(
    (reader: () => void) => (isUsed ? follow(client, key, source, reader) : () => {}),
    [client, key],
  );
  return useSyncExternalStore(
    subscribe,
    () => (isUsed ? (stateOf(client, key) as State | undefined) : undefined),
    () => undefined,
  );
}
