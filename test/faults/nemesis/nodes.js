import assert from 'node:assert/strict';
import { waitFor } from '../wait.js';
import { killInMidWrite, leaveWriteUnconfirmed } from './kill.js';

const FLOOD_EVENT = 'x'.repeat(128 * 1024);
/** Enough to fill the socket buffers and Redis's output buffer several times over. */
const MAX_FLOOD_EVENTS = 256;
/** One at a time, their round trips on a busy machine take longer than the node waits for its silent connection. */
const FLOOD_BATCH = 16;
const FLOOD_TRIES = 3;

export async function killNode(round) {
  const victim = round.random.pick(round.cluster.killable(round.cluster.nodes));
  await killInMidWrite(round, victim);
  await round.expectGone(victim);
  await victim.start();
}

export async function freezeNode(round) {
  const { cluster, random, history } = round;
  const victim = random.pick(cluster.nodes);
  // An edge of the frozen node does not notice at first, so its listeners cannot be told to stop either.
  const unreachable = [victim, ...cluster.edges];
  const from = performance.now();
  victim.signal('SIGSTOP');
  await round.expectGone(victim, unreachable);
  await round.sleepRandomly();
  victim.signal('SIGCONT');
  history.unreachablePeriods.push(...unreachable.map(({ name }) => ({ host: name, from, to: performance.now() })));
  await waitFor('the node found its lease gone', () => /lease of this node is gone[^]*Redis is back/.test(victim.log));
}

export async function restartNodesInTurn(round) {
  const { cluster, random, workload } = round;
  for (const node of random.shuffle(cluster.killable(cluster.nodes))) {
    const pinnedUser = workload.pinnedUserOf(node);
    const { connections } = pinnedUser;
    assert.equal((await node.stop('SIGTERM')).code, 0);
    await node.start();
    await waitFor(`the pinned user of ${node.name} is back`, () => pinnedUser.connections > connections);
  }
}

export async function silenceRedisConnection(round) {
  const victim = round.random.pick(round.cluster.nodes);
  await leaveWriteUnconfirmed(round, victim);
  victim.applyToProxies('silence');
  await round.expectGone(victim);
  assert.match(victim.log, /it has gone silent/);
  victim.healNetwork();
}

export async function overflowRedisOutputBuffer({ cluster, random, workload }) {
  // The flood would distort the memory samples of a long-lived host.
  const [victim, source] = random.shuffle(cluster.killable(cluster.nodes));
  const { events } = workload.pinnedUserOf(source).client;
  const flood = workload.pinnedUserOf(victim).client.events.subscribe('flood', () => {});
  const logStart = cluster.primary.log.length;
  const isDropped = () => cluster.primary.log.includes('overcoming of output buffer limits', logStart);

  // On a busy machine the node may find its connection silent, and close it, before the buffer is full.
  for (let tries = 0; tries < FLOOD_TRIES && !isDropped(); tries++) {
    await waitFor('the node is subscribed to the flood', () => flood.status === 'live');
    victim.applyToProxies('stall', 'down');
    for (let sent = 0; sent < MAX_FLOOD_EVENTS && !isDropped(); sent += FLOOD_BATCH) {
      await Promise.all(
        Array.from({ length: FLOOD_BATCH }, () => events.emit('flood', FLOOD_EVENT, { confirm: true })),
      );
    }
    victim.applyToProxies('restore');
    await waitFor('the node lost Redis and found it again', () => victim.hasReconnected);
    victim.clearLog();
  }
  assert.ok(isDropped(), 'Redis never dropped the node for its output buffer');
  flood.close();
}
