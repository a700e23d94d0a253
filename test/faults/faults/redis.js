import assert from 'node:assert/strict';
import { see } from '../patience.js';
import { strandWrite } from './kill.js';

/** A key of the rig's own, which shows whether Redis kept its data. */
const WITNESS = 'witness';

export async function restartRedis(round) {
  await restart(round, { isEmpty: false });
  assert.equal(await round.rig.primary.ask('GET', WITNESS), 'there');
}

export async function restartRedisEmpty(round) {
  const killedAt = await restart(round, { isEmpty: true });
  round.journal.loss = { from: -Infinity, to: killedAt };
  assert.equal(await round.rig.primary.ask('GET', WITNESS), null);
}

/** Redis stays away until writes are refused, and comes back to the lease of a node that died meanwhile. */
export async function killNodeDuringOutage(round) {
  const { rig, dice, journal } = round;
  const victim = dice.pick(rig.mortal(rig.nodes));
  await killRedisInMidWrite(round);
  await round.linger();
  assert.equal((await victim.stop('SIGKILL')).signal, 'SIGKILL');
  await see('a write was refused', () => journal.writes.some(({ outcome }) => outcome === 'UNAVAILABLE'));
  await round.linger();
  await rig.primary.start({ isEmpty: false });
  await seeReturn(rig.nodes.filter((node) => node !== victim));
  await round.expectGone(victim);
  await victim.start();
}

export async function flushRedis({ rig, journal }) {
  assert.ok((await rig.primary.ask('DBSIZE')) > 0);
  await rig.primary.ask('FLUSHALL');
  journal.loss = { from: -Infinity, to: performance.now() };
  await seeReturn(rig.nodes);
}

/** The replica is cut off a moment before the primary dies, so it is promoted without the latest writes. */
export async function failOver(round) {
  const { rig, journal } = round;
  const { primary, standby, sentinels } = rig;
  await standby.start({ isEmpty: true, primary });
  await see('the replica is in step', async () => (await standby.info('master_link_status')) === 'up');
  await sentinels.discover();

  const from = performance.now();
  await primary.ask('SET', WITNESS, from);
  await see('the replica has all so far', async () => (await standby.ask('GET', WITNESS)) === String(from));
  await standby.ask('CONFIG', 'SET', 'masterauth', 'wrong');
  await standby.ask('CLIENT', 'KILL', 'TYPE', 'master');
  await primary.ask('SET', WITNESS, 'too late');
  await round.linger(200, 500);
  await primary.kill();
  journal.loss = { from, to: performance.now() };

  await see('the Sentinels promoted the replica', () => sentinels.allName(standby));
  [rig.primary, rig.standby] = [standby, primary];
  assert.equal(await standby.info('role'), 'master');
  assert.equal(await standby.ask('GET', WITNESS), String(from));
  await seeReturn(rig.nodes);
}

/** Resolves with the time by which the old process was dead. */
async function restart(round, options) {
  const { primary, nodes } = round.rig;
  await primary.ask('SET', WITNESS, 'there');
  await killRedisInMidWrite(round);
  const killedAt = performance.now();
  await round.linger(100, 2000);
  await primary.start(options);
  await seeReturn(nodes);
  return killedAt;
}

async function killRedisInMidWrite(round) {
  const { primary, nodes } = round.rig;
  await strandWrite(round, round.dice.pick(nodes));
  for (const node of nodes) node.spoilLinks('stall', 'down');
  await round.linger(100, 300);
  assert.equal((await primary.kill()).signal, 'SIGKILL');
  for (const node of nodes) node.mendLinks();
}

function seeReturn(nodes) {
  return see('each node lost Redis and found it again', () => nodes.every(({ hasRejoined }) => hasRejoined));
}
