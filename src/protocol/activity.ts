// What nodes tell admins about names, connections and users. The fields are described in docs/operations.md.
// Times are in milliseconds since 1970.

import { ADMIN } from './names.ts';

export interface ConnectionInfo {
  readonly id: string;
  /** `server.connections` lists the first two. */
  readonly type: 'websocket' | 'sse' | 'edge' | 'in-process';
  /** The user's id. */
  readonly user: string;
  /** The id of the node or edge that holds the connection. */
  readonly node: string;
  readonly address: string | null;
  readonly since: number;
  /** Open handles of any kind, and pending calls. */
  readonly handles: number;
  /** Output that waits in the node or in its kernel. */
  readonly unsentBytes: number;
  /** For a reader that skips changes of records, how far behind it is. Otherwise 0. */
  readonly lagMs: number;
  /** Messages of any kind that the connection has sent, and their size. */
  readonly messagesIn: number;
  readonly bytesIn: number;
}

/** How one connection ended. */
export interface Disconnection extends Pick<ConnectionInfo, 'id' | 'user' | 'node' | 'address' | 'since'> {
  readonly time: number;
  /** `'left'`, `'dropped'`, or the node's reason for closing the connection, such as `'slowReader'`. */
  readonly reason: string;
  readonly message: string;
}

export interface Ban {
  readonly user: string;
  readonly since: number;
  /** `null` for a ban that lasts until `unban`. */
  readonly until: number | null;
}

/** What clients sent in one second. */
export interface Rates {
  readonly messagesPerSecond: number;
  readonly bytesPerSecond: number;
}

export interface NameActivity extends Rates {
  readonly name: string;
  readonly kind: 'event' | 'record' | 'rpc';
}

export interface ConnectionActivity extends ConnectionInfo, Rates {}

/** A node's leading names and connections in one second, in no order. */
export interface NodeActivity {
  readonly names: readonly NameActivity[];
  readonly connections: readonly ConnectionActivity[];
}

/** The leaders among all nodes, each list in descending order. */
export interface Rankings {
  readonly names: readonly NameActivity[];
  readonly senders: readonly ConnectionActivity[];
  readonly behind: readonly ConnectionActivity[];
}

/** How long each ranking is. */
export const RANKED = 10;

/** Where a node emits its `NodeActivity`, for as long as somebody subscribes to that exact name. */
export function activityNameOf(nodeId: string): string {
  return `${ADMIN}activity/${nodeId}`;
}

/** Combines the reports of several nodes. A message counts only on the node that its client sent it to. */
export function rankingsOf(reports: readonly NodeActivity[], rate: keyof Rates): Rankings {
  const names = new Map<string, NameActivity>();
  for (const each of reports.flatMap((report) => report.names)) {
    const key = `${each.kind} ${each.name}`;
    const { messagesPerSecond = 0, bytesPerSecond = 0 } = names.get(key) ?? {};
    names.set(key, {
      ...each,
      messagesPerSecond: messagesPerSecond + each.messagesPerSecond,
      bytesPerSecond: bytesPerSecond + each.bytesPerSecond,
    });
  }
  const connections = reports.flatMap((report) => report.connections);
  return {
    names: highest(names.values(), RANKED, (name) => name[rate]),
    senders: highest(connections, RANKED, (connection) => connection[rate]),
    behind: highest(connections, RANKED, ({ lagMs, unsentBytes }) => howFarBehind(lagMs, unsentBytes)),
  };
}

/** Ranks by lag, and then by bytes. Bytes alone would miss a reader of records, which is sent no more than it takes. */
export function howFarBehind(lagMs: number, unsentBytes: number): number {
  return lagMs * 2 ** 32 + unsentBytes;
}

/** The `count` items with the highest scores above 0, in descending order. Meant for a small `count`. */
export function highest<Item>(items: Iterable<Item>, count: number, scoreOf: (item: Item) => number): Item[] {
  const leaders: { item: Item; score: number }[] = [];
  for (const item of items) {
    const score = scoreOf(item);
    if (score <= (leaders[count - 1]?.score ?? 0)) continue;
    leaders.splice(leaders.findLastIndex((leader) => leader.score >= score) + 1, 0, { item, score });
    if (leaders.length > count) leaders.pop();
  }
  return leaders.map(({ item }) => item);
}
