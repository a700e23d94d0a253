import assert from 'node:assert/strict';
import { see } from '../patience.js';
import { killInMidWrite, strandWrite } from './kill.js';

const FLOOD_EVENT = 'x'.repeat(128 * 1024);
/** Several times what the sockets and Redis's output buffer hold together. */
const MOST_FLOOD_EVENTS = 256;
const FLOOD_TRIES = 3;

export async function killNode(round) {
  const victim = round.dice.pick(round.rig.mortal(round.rig.nodes));
  await killInMidWrite(round, victim);
  await round.expectGone(victim);
  await victim.start();
}

export async function freezeNode(round) {
  const { rig, dice, journal } = round;
  const victim = dice.pick(rig.nodes);
  // An edge in front of it is none the wiser at first.
  const deaf = [victim, ...rig.edges];
  const from = performance.now();
  victim.signal('SIGSTOP');
  await round.expectGone(victim, deaf);
  await round.linger();
  victim.signal('SIGCONT');
  journal.deafSpells.push(...deaf.map(({ name }) => ({ host: name, from, to: performance.now() })));
  await see('the node found its lease gone', () => /lease of this node is gone[^]*Redis is back/.test(victim.log));
}

export async function restartNodesInTurn(round) {
  const { rig, dice, load } = round;
  for (const node of dice.shuffle(rig.mortal(rig.nodes))) {
    const resident = load.residentOf(node);
    const { connections } = resident;
    assert.equal((await node.stop('SIGTERM')).code, 0);
    await node.start();
    await see(`the resident of ${node.name} is back`, () => resident.connections > connections);
  }
}

export async function silenceNodeLink(round) {
  const victim = round.dice.pick(round.rig.nodes);
  await strandWrite(round, victim);
  victim.spoilLinks('silence');
  await round.expectGone(victim);
  assert.match(victim.log, /it has gone silent/);
  victim.mendLinks();
}

export async function overflowNodeLink({ rig, dice, load }) {
  // The flood would show in the memory of a host that is spared.
  const [victim, source] = dice.shuffle(rig.mortal(rig.nodes));
  const { events } = load.residentOf(source).client;
  const flood = load.residentOf(victim).client.events.subscribe('flood', () => {});
  const logStart = rig.primary.log.length;
  const isDropped = () => rig.primary.log.includes('overcoming of output buffer limits', logStart);

  // On a busy machine the node may find its link silent, and leave, before the buffer is full.
  for (let tries = 0; tries < FLOOD_TRIES && !isDropped(); tries++) {
    await see('the node follows the flood', () => flood.status === 'live');
    victim.spoilLinks('stall', 'down');
    for (let sent = 0; sent < MOST_FLOOD_EVENTS && !isDropped(); sent++) {
      await events.emit('flood', FLOOD_EVENT, { confirm: true });
    }
    victim.spoilLinks('restore');
    await see('the node lost Redis and found it again', () => victim.hasRejoined);
    victim.forgetLog();
  }
  assert.ok(isDropped(), 'Redis never dropped the node for its output buffer');
  flood.close();
}
