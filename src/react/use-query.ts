import { useEffect, useInsertionEffect, useMemo, useRef } from 'react';
import type { QueryHandle, QueryResult } from '../client/records/query.ts';
import type { MillraceError } from '../protocol/errors.ts';
import { QUERY_OPTIONS, type Query } from '../protocol/query.ts';
import { canonicalText } from '../protocol/value-order.ts';
import type { Value } from '../protocol/values.ts';
import { useClient } from './provider.ts';
import { handleStateOf, LOADING, UNUSED, useStore, type HandleState } from './use-store.ts';

export interface QueryState<T = unknown, Part = T> extends HandleState, QueryResult<Part> {
  /** The query that `rows` and `count` answer, once they are loaded. It lags behind a new one until its rows are there. */
  readonly query: Query<T> | undefined;
}

const NOTHING = { rows: Object.freeze([]), count: 0, query: undefined };
const LOADING_QUERY = { ...LOADING, ...NOTHING };
const NO_QUERY = { ...UNUSED, ...NOTHING };
/** Makes an update replace the whole query. */
const NO_OPTIONS = Object.fromEntries(QUERY_OPTIONS.map((option) => [option, undefined]));

/**
 * Keeps a live query open, and renders again when its rows change. `query` is compared by content. When it changes, the
 * old rows stay until the new ones are there. If the node refuses it, they stay too, and `error` says why.
 */
export function useQuery<T = unknown>(selector: string | null, query: NoInfer<Query<T>> = {}): QueryState<T> {
  const client = useClient();
  const key = useMemo(() => (selector === null ? null : {}), [client, selector]);
  const text = canonicalText(query as Value);

  const committed = useRef({ query, text });
  useInsertionEffect(() => void (committed.current = { query, text }));
  const follow = useRef<(() => void) | undefined>(undefined);
  useEffect(() => follow.current?.(), [text]);

  const state = useStore<QueryState<T>>(key, ({ records }, publish) => {
    let handle: QueryHandle<T>;
    let asked: string;
    let isLoaded: boolean;
    let refusal: MillraceError | undefined;
    const refresh = (): void => {
      const { rows, count, error = refusal } = handle;
      publish({ ...handleStateOf(handle), error, rows, count, query: isLoaded ? handle.query : undefined });
    };
    const open = (): void => {
      handle = records.query<T>(selector!, committed.current.query);
      const first = (asked = committed.current.text);
      isLoaded = false;
      // The node may refuse the first query when the component has asked for another already.
      handle.on('status', () =>
        handle.status === 'closed' && handle.error && !isLoaded && asked !== first ? open() : refresh(),
      );
      handle.subscribe(() => {
        isLoaded = true;
        refresh();
      });
      refresh();
    };
    const update = (): void => {
      if (asked === committed.current.text) return;
      refusal = undefined;
      // The last query may have been refused, which closes a handle that has no other.
      if (handle.status === 'closed') return open();
      const sent = (asked = committed.current.text);
      handle.update({ ...NO_OPTIONS, ...committed.current.query }).catch((error: MillraceError) => {
        if (sent !== asked || handle.status === 'closed') return;
        refusal = error;
        refresh();
      });
    };
    open();
    follow.current = update;
    return () => {
      if (follow.current === update) follow.current = undefined;
      handle.close();
    };
  });
  return state ?? (key ? LOADING_QUERY : NO_QUERY);
}
