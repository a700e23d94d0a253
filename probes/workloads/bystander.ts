// What a quiet client notices while others misbehave.
import { besideOffender, type Offence } from '../bench/beside-offender.ts';
import { formatNumber } from '../bench/report.ts';
import { readConnectionLimit } from '../bench/usage.ts';
import type { Workload } from '../bench/workload.ts';
import { HISTORY } from '../bystander/misbehaviour.ts';
import type { SystemUnderTest } from '../servers/system-under-test.ts';
import { clusterOf, edgesOf } from '../servers/tiers.ts';

const FACTOR = 10;

const TIERS = {
  cluster: (system: SystemUnderTest): SystemUnderTest => clusterOf(system, 1),
  edge: (system: SystemUnderTest): SystemUnderTest => ({
    ...system,
    async start(setup) {
      const tier = await edgesOf(system, 1).start(setup);
      return { ...tier, port: tier.edges[0]!.port, pids: tier.pids.toReversed() };
    },
  }),
};

interface Case extends Offence {
  readonly name: string;
  /** Says what happens, given the size. */
  readonly describe: (size: string) => string;
  /** The peers that have the feature. */
  readonly peers?: readonly string[];
  /** Whether the size is a number of connections, which the machine limits. */
  readonly isConnections?: boolean;
  /** One node with a Redis, or one edge with its origin. Otherwise the server is a node on its own. */
  readonly tier?: keyof typeof TIERS;
}

const CASES: readonly Case[] = [
  {
    name: 'unread-gets',
    misbehaviour: 'unreadGets',
    size: 600,
    describe: (size) => `${size} HTTP GETs of a record of 1 MB, over 100 connections that read nothing`,
  },
  {
    name: 'large-metas',
    misbehaviour: 'largeMetas',
    size: 1500,
    describe: (size) => `One connection joins ${size} rooms with metas of 500 kB`,
  },
  {
    name: 'many-metas',
    misbehaviour: 'manyMetas',
    size: 75_000,
    describe: (size) => `One connection joins ${size} rooms with metas of 10 kB`,
  },
  {
    name: 'silence',
    misbehaviour: 'silence',
    size: 10_000,
    describe: (size) => `One client opens ${size} records of 4 kB, another resumes a watch of them, and neither reads`,
  },
  {
    name: 'nested-json',
    misbehaviour: 'nestedJson',
    size: 2,
    peers: ['centrifugo'],
    describe: (size) => `${size} HTTP bodies at once, each 4 MB of nested arrays`,
  },
  {
    name: 'wide-json',
    misbehaviour: 'wideJson',
    size: 1,
    peers: ['centrifugo'],
    describe: (size) => `An HTTP body with 400,000 keys (${size} at once)`,
  },
  {
    name: 'sse',
    misbehaviour: 'patchedStreams',
    size: 100,
    isConnections: true,
    describe: (size) => `${size} streams of server-sent events on a record of 250 kB, patched ten times a second`,
  },
  {
    name: 'declined-call',
    misbehaviour: 'declinedCall',
    size: 3000,
    isConnections: true,
    describe: (size) => `One call that ${size} providers decline, each on a connection of its own`,
  },
  {
    name: 'leaked-room',
    misbehaviour: 'leakedRoom',
    size: 30_000,
    route: 'room',
    peers: ['nats', 'centrifugo'],
    describe: (size) => `One client subscribes ${size} times to the room whose notices the bystander times`,
  },
  {
    name: 'storm-events',
    misbehaviour: 'subscriptionStorm',
    size: 3000,
    isConnections: true,
    peers: ['nats', 'centrifugo'],
    describe: (size) => `${size} clients connect at once, with 100 subscriptions each`,
  },
  {
    name: 'storm-records',
    misbehaviour: 'recordStorm',
    size: 3000,
    isConnections: true,
    describe: (size) => `${size} clients connect at once, with 100 open records each`,
  },
  {
    name: 'replay',
    misbehaviour: 'replay',
    size: 1000,
    isConnections: true,
    tier: 'cluster',
    setup: { options: { topics: [{ match: HISTORY.name, history: { size: HISTORY.size } }] } },
    peers: ['centrifugo'],
    describe: (size) => `${size} clients of a node with Redis each ask for the last 100 events of 1 kB at once`,
  },
  {
    name: 'wide-transactions',
    misbehaviour: 'wideTransactions',
    size: 3,
    describe: (size) => `${size} transactions, each with 20 operations on each of 500 records of 15 kB`,
  },
  {
    name: 'deep-transactions',
    misbehaviour: 'deepTransactions',
    size: 2,
    describe: (size) => `${size} transactions, each with 1,250 operations on each of 8 maps of 80,000 keys`,
  },
  {
    name: 'long-patches',
    misbehaviour: 'longPatches',
    size: 3,
    describe: (size) => `${size} patches of 10,000 operations on maps of 80,000 keys`,
  },
  {
    name: 'costly-filters',
    misbehaviour: 'costlyFilters',
    size: 200,
    describe: (size) => `${size} writes at once, under 1,000 queries with 50 conditions that no index serves`,
  },
  {
    name: 'large-queries',
    misbehaviour: 'largeQueries',
    size: 100,
    describe: (size) => `One client opens ${size} different queries of 10,000 rows`,
  },
  {
    name: 'edge-writes',
    misbehaviour: 'writeBacklog',
    size: 10_000,
    route: 'write',
    tier: 'edge',
    describe: (size) => `One client of an edge sends ${size} writes at once, while the bystander writes through it`,
  },
  {
    name: 'edge-reads',
    misbehaviour: 'readBacklog',
    size: 10_000,
    route: 'read',
    tier: 'edge',
    describe: (size) => `One client of an edge sends ${size} reads at once, while the bystander reads through it`,
  },
  {
    name: 'edge-patches',
    misbehaviour: 'patchBacklog',
    size: 2000,
    route: 'write',
    tier: 'edge',
    describe: (size) =>
      `One client of an edge sends ${size} patches of 20 operations to large maps, while the bystander writes`,
  },
];

function workloadOf(offence: Case, factor: number): Workload {
  const { name, describe, peers = [], isConnections, tier } = offence;
  const wanted = factor * offence.size;
  return {
    name: `bystander-${name}-${factor}x`,
    summary: `${describe(formatNumber(wanted))}.`,
    columns: {
      p99Ms: "Bystander's p99 ms",
      maxMs: 'Worst ms',
      stallMs: 'Longest stall ms',
      preemptedMs: 'Of that preempted',
      peakMb: 'Peak MB',
      beforeMb: 'MB before',
      size: 'Size',
      served: 'Served',
      refused: 'Refused',
      closed: 'Closed',
      playedMs: 'Played ms',
      ownDelayMs: 'Own delay ms',
    },
    targets: [{ metric: 'p99Ms', atMost: 50 }],
    servers: ['millrace', ...peers],
    isLong: factor > 1,
    prepare: async (install) => (tier === 'cluster' ? install('redis-server') : undefined),
    async measure(system) {
      const size = isConnections ? Math.min(wanted, readConnectionLimit()) : wanted;
      const metrics = await besideOffender(tier ? TIERS[tier](system) : system, { ...offence, size });
      return { ...metrics, isCapped: size < wanted };
    },
  };
}

export const bystanders = CASES.flatMap((each) => [workloadOf(each, 1), workloadOf(each, FACTOR)]);
