import assert from 'node:assert/strict';
import { isConfirmed } from '../checker/operations.js';
import { waitFor } from '../wait.js';
import { leaveWriteUnconfirmed } from './kill.js';

const MOVED_SLOTS = 12;
/** Of the slots that a fault moves, this many stop for a while with half of their keys moved. */
const PAUSED_MOVES = 4;

/** Moves slots to other primaries, among them those of the busiest record and of the transactions. */
export async function reshard(round) {
  const slots = chooseSlots(round);
  await moveSlots(round, slots);
  await waitFor('each node saw a slot move', () => round.cluster.nodes.every(({ log }) => log.includes('is moving')));
}

/** Adds a primary and gives it slots. Once it has stored writes, it is emptied and removed again. */
export async function addPrimary(round) {
  const { cluster, history } = round;
  const { sharded } = cluster;
  const slots = chooseSlots(round);
  const added = await sharded.deployment.addPrimary();
  const formerOwners = await moveSlots(round, slots, () => added);
  assert.deepEqual(new Set(await sharded.slotsOn(added)), new Set(slots));

  const since = performance.now();
  const isOnIt = (write) => write.sentAt > since && slots.includes(sharded.slotOf('record', write.name));
  for (const { name } of cluster.hosts) {
    await waitFor(`${name} has a write confirmed by the new primary`, () =>
      history.locks.some((write) => write.sender === name && isOnIt(write) && isConfirmed(write)),
    );
  }
  await moveSlots(round, slots, (slot) => formerOwners.get(slot));
  await sharded.deployment.removePrimary(added);
}

/** The replica is cut off a moment before its primary dies, so it is promoted without the latest writes. */
export async function killPrimary(round) {
  const { cluster, random, history } = round;
  const { sharded, nodes } = cluster;
  const { primary, replica, slots, from } = await choosePrimary(round);
  await replica.client.config('SET', 'masterauth', 'wrong');
  await replica.client.client('KILL', 'TYPE', 'master');
  const cutAt = performance.now();
  const covers = within(sharded, slots);
  const isLacking = (operation, name) => operation.sentAt > cutAt && isConfirmed(operation) && covers('record', name);
  // The primary may have the accounts and none of the workers' records.
  await waitFor(
    'a write or a transfer was confirmed that the replica lacks',
    () =>
      history.writes.some((write) => isLacking(write, write.name)) ||
      history.transactions.some((transfer) => transfer.names && isLacking(transfer, transfer.names[0])),
  );
  const stalled = random.pick(nodes);
  await leaveWriteUnconfirmed(round, stalled);
  assert.ok((await sharded.offsetOf(replica)) < (await sharded.offsetOf(primary)));
  assert.equal((await primary.stop('SIGKILL')).signal, 'SIGKILL');
  stalled.applyToProxies('restore');
  history.loss = { from, to: performance.now(), covers };

  await endureOutage(round, { primary, replica, slots }, /Lost Redis/);
  await replica.client.config('SET', 'masterauth', '');
  await sharded.waitForRejoin(await sharded.deployment.restart(primary));
}

/** The primary wakes after its replica has taken over, with commands still in its sockets. */
export async function freezePrimary(round) {
  const { sharded } = round.cluster;
  const { primary, replica, slots, from } = await choosePrimary(round);
  primary.child.kill('SIGSTOP');
  round.history.loss = { from, to: performance.now(), covers: within(sharded, slots) };

  await endureOutage(round, { primary, replica, slots }, /it has gone silent/);
  primary.child.kill('SIGCONT');
  await sharded.waitForRejoin(primary);
}

/** Tests whether a name of some kind is kept in one of `slots`. */
const within = (sharded, slots) => (kind, name) => slots.includes(sharded.slotOf(kind, name));

function busySlots({ cluster: { sharded }, workload }) {
  return workload.busiestRecords.map((name) => sharded.slotOf('record', name));
}

function chooseSlots(round) {
  const { cluster, random } = round;
  return [...new Set([...busySlots(round), ...random.shuffle(cluster.sharded.slots)])].slice(0, MOVED_SLOTS);
}

/** A primary with a busy slot. Its replica has all that was confirmed before the time `from`. */
async function choosePrimary(round) {
  const { sharded } = round.cluster;
  const primary = await sharded.deployment.ownerOf(round.random.pick(busySlots(round)));
  const slots = await sharded.slotsOn(primary);
  const from = performance.now();
  const replica = await sharded.syncReplicaOf(primary);
  // A promoted replica claims only the slots that it knows its primary to have, and it hears of a move by gossip.
  await waitFor('the replica knows the slots of its primary', async () => {
    const known = await sharded.slotsOn(primary, replica);
    return slots.every((slot) => known.includes(slot));
  });
  return { primary, slots, from, replica };
}

/** `targetOf` may name a slot's new primary. Resolves with the former one of each slot. */
async function moveSlots(round, slots, targetOf) {
  const { sharded } = round.cluster;
  const outage = { from: performance.now(), covers: within(sharded, slots) };
  const formerOwners = new Map();
  for (const [index, slot] of slots.entries()) {
    const { from, to, finish } = await sharded.deployment.beginMove(slot, targetOf?.(slot));
    if (index < PAUSED_MOVES) await round.sleepRandomly(100, 800);
    await finish();
    assert.equal(await sharded.deployment.ownerOf(slot, from), to);
    assert.equal(await from.client.cluster('COUNTKEYSINSLOT', slot), 0);
    formerOwners.set(slot, from);
  }
  round.history.outages.push({ ...outage, to: performance.now() });
  return formerOwners;
}

/**
 * Call right after `primary` has failed. Its replica takes over only once each node has logged the `symptom`, and the
 * load on the other primaries has gone on beyond that.
 */
async function endureOutage(round, { primary, replica, slots }, symptom) {
  const { cluster, history } = round;
  const { sharded, nodes } = cluster;
  const outage = { from: performance.now(), covers: within(sharded, slots) };
  await waitFor('each node noticed the failure', () => nodes.every(({ log }) => symptom.test(log)));
  await round.expectAvailable(outage);

  await sharded.failOver(primary, replica, slots[0]);
  const proxyOf = (node) => node.proxies[sharded.deployment.servers.indexOf(replica)];
  await waitFor('each node found the new primary', () =>
    nodes.every((node) => node.log.includes(`Redis is back at 127.0.0.1:${proxyOf(node).port}`)),
  );
  history.outages.push({ ...outage, to: performance.now() });
}
