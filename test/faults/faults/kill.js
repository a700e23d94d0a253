import assert from 'node:assert/strict';
import { see, violationsBy } from '../patience.js';

const STORE_MS = 400;

/**
 * Stalls the answers to `victim` at a moment that leaves one of its users with a write that is stored and not confirmed.
 * That is the write which a retry could double. The links stay stalled.
 */
export async function strandWrite(round, victim) {
  const { rig, load, dice } = round;
  const { records } = load.residentOf(rig.nodes.find((node) => node !== victim)).client;
  const workers = dice.shuffle(load.workersAt(victim));
  let tries = 0;
  await see(`a write through ${victim.name} is stored and not confirmed`, async () => {
    victim.spoilLinks('stall', 'down');
    const write = workers[tries++ % workers.length].writeOwn();
    const isStored = async () => (await records.get(write.name))?.value.log.includes(write.id);
    const missing = await violationsBy(performance.now() + STORE_MS, async () => ((await isStored()) ? [] : [write]));
    if (missing.length === 0 && !write.outcome) return true;
    // It was queued behind a commit whose answer had not come.
    victim.spoilLinks('restore');
    return false;
  });
}

export async function killInMidWrite(round, victim) {
  await strandWrite(round, victim);
  await round.linger(0, 300);
  assert.equal((await victim.stop('SIGKILL')).signal, 'SIGKILL');
  victim.mendLinks();
}
