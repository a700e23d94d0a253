import assert from 'node:assert/strict';
import { see } from '../patience.js';
import { killInMidWrite, strandWrite } from './kill.js';

export async function killEdge(round) {
  const victim = round.dice.pick(round.rig.mortal(round.rig.edges));
  await killInMidWrite(round, victim);
  await round.expectGone(victim);
  await victim.start();
}

/** The edge has to carry on through another node while that one is down. */
export async function killOrigin(round) {
  const { rig, load, dice } = round;
  const edge = dice.pick(rig.edges);
  const origin = dice.pick(rig.mortal(rig.nodes));
  const others = edge.links.filter((link) => link !== rig.linkBetween(edge, origin));
  for (const link of others) link.refuse();
  await load.progress(load.workersAt(edge));
  for (const link of others) link.restore();

  await strandWrite(round, edge);
  assert.equal((await origin.stop('SIGKILL')).signal, 'SIGKILL');
  edge.mendLinks();
  await round.expectGone(origin);
  await load.progress(load.workersAt(edge));
  await origin.start();
}

export async function silenceEdgeLink(round) {
  const victim = round.dice.pick(round.rig.edges);
  const [worker] = round.load.workersAt(victim);
  await strandWrite(round, victim);
  victim.spoilLinks('silence');
  await round.expectGone(victim);
  await see("the edge's records are stale", () =>
    [...worker.handles.values()].every(({ status }) => status === 'stale'),
  );
  victim.mendLinks();
}
