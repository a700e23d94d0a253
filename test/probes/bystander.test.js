import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { buildProbes } from '../../probes/prepare.js';
import { needs } from '../support/system-tools.js';

/** For each misbehaviour, a small size, and what a node then serves and refuses. */
const EXPECTED = {
  unreadGets: { size: 2, served: 0, refused: 0 },
  largeMetas: { size: 3, served: 3, refused: 0 },
  manyMetas: { size: 20, served: 20, refused: 0 },
  silence: { size: 20, served: 0, refused: 0 },
  nestedJson: { size: 2, served: 0, refused: 2 },
  wideJson: { size: 1, served: 0, refused: 1 },
  patchedStreams: { size: 2, served: 2, refused: 0 },
  declinedCall: { size: 5, served: 5, refused: 1 },
  leakedRoom: { size: 20, served: 20, refused: 0, route: 'room' },
  subscriptionStorm: { size: 3, served: 300, refused: 0 },
  recordStorm: { size: 3, served: 300, refused: 0 },
  wideTransactions: { size: 1, served: 1, refused: 0 },
  longPatches: { size: 1, served: 1, refused: 0 },
  costlyFilters: { size: 2, served: 2, refused: 0 },
  largeQueries: { size: 2, served: 2, refused: 0 },
  writeBacklog: { size: 20, served: 20, refused: 0, route: 'write' },
  readBacklog: { size: 20, served: 20, refused: 0, route: 'read' },
};

/** The set-up of a node that stands still for `ms` when the offender subscribes to the leaked room. */
function stalling(ms) {
  const source = `const stall = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ${ms}) === 'timed-out';
    export default { rules: [{ match: 'lobby', read: stall }, { match: '**', read: true, emit: true }] };`;
  return { module: `data:text/javascript,${encodeURIComponent(source)}` };
}

(process.platform === 'linux' ? describe : describe.skip)('the bystander workloads @slow', function () {
  this.timeout(180_000);
  const small = { misbehaviour: 'leakedRoom', size: 1 };
  let besideOffender, TooSlow, millrace, bystanders;

  before(async () => {
    await buildProbes();
    ({ besideOffender } = await import('../../build/probes/bench/beside-offender.js'));
    ({ TooSlow } = await import('../../build/probes/bench/watchdog.js'));
    ({ bystanders } = await import('../../build/probes/workloads/bystander.js'));
    const { systems } = await import('../../build/probes/servers/index.js');
    millrace = systems.find(({ name }) => name === 'millrace');
  });

  /** Millrace, with a function that is given its process id once it listens. */
  const watched = (onStart) => ({
    ...millrace,
    async start(setup) {
      const server = await millrace.start(setup);
      onStart(server.pids[0]);
      return server;
    },
  });

  for (const [misbehaviour, { size, route, ...expected }] of Object.entries(EXPECTED)) {
    it(`plays ${misbehaviour} in a way that a node understands`, async () => {
      const { served, refused, closed, lost, roundTrips } = await besideOffender(millrace, {
        misbehaviour,
        size,
        route,
      });
      assert.deepEqual({ served, refused, closed, lost }, { ...expected, closed: 0, lost: 0 });
      assert.ok(roundTrips > 0);
    });
  }

  describe('on a cluster', () => {
    needs('redis-server');

    it('replays history to each client', async () => {
      const { clusterOf } = await import('../../build/probes/servers/tiers.js');
      const setup = { options: { topics: [{ match: 'log', history: { size: 100 } }] } };
      const { served, lost } = await besideOffender(clusterOf(millrace, 1), { misbehaviour: 'replay', size: 3, setup });
      assert.deepEqual({ served, lost }, { served: 3, lost: 0 });
    });
  });

  it("shows a stall of the node in the bystander's p99", async () => {
    const { p99Ms, maxMs } = await besideOffender(millrace, { ...small, setup: stalling(300) });
    assert.ok(p99Ms > 150 && maxMs >= p99Ms, `p99 ${p99Ms} ms, worst ${maxMs} ms`);
  });

  it('kills a node that passes the ceiling on its memory, and says so', async () => {
    let pid;
    const server = watched((started) => (pid = started));
    const measuring = besideOffender(server, { ...small, ceilingMb: 1 });
    await assert.rejects(
      measuring,
      (error) => error instanceof TooSlow && error.message === 'stopped at 1 MB of memory',
    );
    assert.ok(!existsSync(`/proc/${pid}`));
  });

  it('ends the case of a node that hangs, and says so', async () => {
    const measuring = besideOffender(millrace, { ...small, setup: stalling(Infinity) });
    await assert.rejects(measuring, (error) => error instanceof TooSlow && /had no answer for 4 s/.test(error.message));
  });

  it('says that a size was capped, or that a misbehaviour was cut short', async () => {
    const { toMarkdown } = await import('../../build/probes/bench/report.js');
    const metrics = { p99Ms: 51, isCapped: true, isCutShort: true };
    const markdown = toMarkdown(bystanders[0], [{ server: 'millrace', status: 'ok', metrics }]);
    assert.match(markdown, /capped by the machine's open files or ports; cut short before all was answered/);
    assert.match(markdown, /51 \(target at most 50: MISSED\)/);
  });
});
