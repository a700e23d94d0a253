import { until } from '../support/wait.js';
import { openJson } from '../transports/json-client.js';

export const TOPICS = [
  { match: 'orders/plain' },
  { match: ['orders/**', 'accounts/*', 'docs/*'], changes: {} },
  { match: 'short/*', changes: { size: 10 } },
  { match: 'brief/*', changes: { ttl: 50 } },
  { match: 'memory/*', persist: false, changes: {} },
];

export const range = (count) => [...Array(count).keys()];

/** Opens a feed, and collects its changes in `changes`. `reach(count)` waits until there are that many. */
export async function follow(client, selector, { handler, ...options } = {}) {
  const changes = [];
  const onChange = (change) => {
    changes.push(change);
    return handler?.(change, feed);
  };
  const feed = client.records.changes(selector, onChange, options);
  await feed.ready;
  return Object.assign(feed, {
    changes,
    values: () => changes.map(({ value }) => value),
    reach: (count) => until(() => changes.length >= count),
  });
}

/** All the changes that a new feed gets until it is current. */
export async function readAll(client, selector, options) {
  const feed = await follow(client, selector, options);
  await until(() => feed.isCurrent || feed.error);
  feed.close();
  if (feed.error) throw feed.error;
  return feed.changes;
}

/** Sets each value without waiting for the one before, and waits until all are stored. */
export function setAll(client, name, values) {
  return Promise.all(values.map((value) => client.records.set(name, value)));
}

/** A socket that speaks millrace.json, and has logged in with `token`. */
export async function connectJsonAs(node, token) {
  const json = await openJson(node);
  json.send('Hello', { token });
  await json.next();
  return json;
}

/** A promise that stays pending until its `open` is called. */
export function gate() {
  let open;
  return Object.assign(new Promise((resolve) => (open = resolve)), { open });
}
