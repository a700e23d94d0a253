import assert from 'node:assert/strict';

/** Holds back the answers to `victim` first, so that it dies with writes that are stored and not confirmed. */
export async function killInMidWrite(round, victim) {
  victim.spoilLinks('stall', 'down');
  await round.linger(200, 500);
  assert.equal((await victim.stop('SIGKILL')).signal, 'SIGKILL');
  victim.mendLinks();
}
