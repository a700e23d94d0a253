import type { Client } from '../client/client.ts';

/** Opens handles, publishes a new state whenever they change, and returns what closes them. */
export type Source<State> = (client: Client, publish: (state: State) => void) => () => void;

/** A string names a feed that components share. An object is one component's own. */
export type FeedKey = string | object;

interface Feed {
  state: unknown;
  readonly readers: Set<() => void>;
  stop?: () => void;
}

const feedsByClient = new WeakMap<Client, Map<FeedKey, Feed>>();

/** The latest state of a feed that is open. It changes nothing, so a render that React discards may call it. */
export function stateOf(client: Client, key: FeedKey): unknown {
  return feedsByClient.get(client)?.get(key)?.state;
}

/** Calls `reader` for each new state. The first reader of a key opens `source`, and the last to leave closes it. */
export function follow<State>(client: Client, key: FeedKey, source: Source<State>, reader: () => void): () => void {
  const feeds = feedsByClient.get(client) ?? new Map<FeedKey, Feed>();
  const feed = feeds.get(key) ?? { state: undefined, readers: new Set() };
  feed.stop ??= source(client, (state) => {
    feed.state = state;
    for (const each of feed.readers) each();
  });
  feed.readers.add(reader);
  feedsByClient.set(client, feeds.set(key, feed));

  return () => {
    feed.readers.delete(reader);
    // One commit may take a reader away and add another, as StrictMode does. The node need not hear of that.
    queueMicrotask(() => {
      if (feed.readers.size > 0 || feeds.get(key) !== feed) return;
      feeds.delete(key);
      feed.stop?.();
    });
  };
}
