import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { createClient } from 'millrace/client';
import { waitFor, pollViolations } from '../wait.js';

const STORE_MS = 400;
/** After 3 s of silence a host gives up its connection, which would be another fault than the one that is meant. */
const MAX_STALL_MS = 1500;

/**
 * Stalls the traffic to `victim` at a moment when one of its users has a write that is stored but not confirmed. A
 * retry could apply such a write twice. The proxies stay stalled afterwards.
 */
export async function leaveWriteUnconfirmed(round, victim) {
  // A read waits for its client's writes to the record, and the workload's can take seconds on a busy machine.
  const reader = createClient(round.cluster.nodes.find((node) => node !== victim).url);
  try {
    await reader.records.get('absent');
    await stallAfterStore(round, victim, reader.records);
  } finally {
    // Not awaited, since the victim is stalled meanwhile.
    void reader.close();
  }
}

async function stallAfterStore(round, victim, records) {
  const { workload, random } = round;
  const workers = random.shuffle(workload.workersAt(victim));
  let tries = 0;
  await waitFor(`a write through ${victim.name} is stored and not confirmed`, async () => {
    victim.applyToProxies('stall', 'down');
    const write = workers[tries++ % workers.length].writeOwn();
    // A busy node has a commit under way already, and a write in that one serves as well.
    const candidates = round.history.writes.filter(({ sender, outcome }) => sender === victim.name && !outcome);
    const isUnconfirmed = async (each) => (await records.get(each.name))?.value.log.includes(each.id) && !each.outcome;
    const isFound = async () => (await Promise.all([write, ...candidates].map(isUnconfirmed))).includes(true);
    const missing = await Promise.race([
      pollViolations(performance.now() + STORE_MS, async () => ((await isFound()) ? [] : [write])),
      sleep(MAX_STALL_MS, [write], { ref: false }),
    ]);
    if (missing.length === 0) return true;
    // The writes were queued behind a commit whose reply was stalled. Try again once the node has caught up.
    victim.applyToProxies('restore');
    await waitFor(`${write.id} has an outcome`, () => write.outcome);
    return false;
  });
}

export async function killInMidWrite(round, victim) {
  await leaveWriteUnconfirmed(round, victim);
  await round.sleepRandomly(0, 300);
  assert.equal((await victim.stop('SIGKILL')).signal, 'SIGKILL');
  victim.healNetwork();
}
