import { see } from '../patience.js';

const CUTS = 12;

/** Each cut loses bytes, and comes while hosts are still recovering from those before. */
export async function cutLinksOften(round) {
  const { rig, dice } = round;
  const connectionsOf = ({ links }) => links.reduce((sum, { accepted }) => sum + accepted, 0);
  const before = new Map();
  for (let cut = 0; cut < CUTS; cut++) {
    const victim = dice.pick(rig.hosts);
    if (!before.has(victim)) before.set(victim, connectionsOf(victim));
    victim.spoilLinks('silence', dice.pick(['up', 'down']));
    await round.linger(20, 300);
    victim.mendLinks();
    await round.linger(0, 300);
  }
  await see('each host connected again', () => [...before].every(([host, count]) => connectionsOf(host) > count));
}
