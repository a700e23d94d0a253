import { connect, startNode } from '../support/nodes.js';
import { startProxy } from '../support/proxy.js';
import { until } from '../support/wait.js';

/** A token is a user's id. Those that start with "admin" are admins. */
export const LOGINS = {
  auth: ({ token }) => (token && token !== 'wrong' ? { id: token } : null),
  admin: ({ user }) => user.id.startsWith('admin'),
};

/** An edge of `origin`, with the proxy between them as its `link`. */
export async function startEdge(origin, { upstream, ...options } = {}) {
  const link = await startProxy(origin);
  const edge = await startNode({ ...options, upstream: { url: link.url, token: 'admin', ...upstream } });
  return Object.assign(edge, { link });
}

/** An origin and an edge with the same options, and a client of each: `near` on the edge, and `far` on the origin. */
export async function startPair(options = {}, ofEdge = {}) {
  const origin = await startNode(options);
  const edge = await startEdge(origin, { ...options, topics: [], ...ofEdge });
  return { origin, edge, near: await connect(edge, { token: 'ada' }), far: await connect(origin, { token: 'bob' }) };
}

/** Resolves with an open record that is ready. */
export async function open(client, name) {
  const record = client.records.open(name);
  await record.ready;
  return record;
}

/** Resolves with a watch that is ready, whose `values` are kept up to date. */
export async function watch(client, selector) {
  const values = {};
  const handle = client.records.watch(selector, (value, { name }) =>
    value === undefined ? delete values[name] : (values[name] = value),
  );
  await handle.ready;
  return Object.assign(handle, { values });
}

export const logged = (node, pattern) => node.logs.filter(({ msg }) => pattern.test(msg));

/** Refuses the edge's link, and resolves once the edge has noticed. */
export async function cutOff(edge) {
  const before = logged(edge, /^Lost the origin/).length;
  edge.link.refuse();
  await until(() => logged(edge, /^Lost the origin/).length > before);
}

export const idsIn = async (client, room) => (await client.presence.list(room)).map(({ id }) => id).toSorted();
