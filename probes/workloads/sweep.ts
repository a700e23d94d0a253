import { underLibraryLoad } from '../bench/library-load.ts';
import type { Round } from '../bench/load.ts';
import { costsEach, isFaulty, median, summarize } from '../bench/rounds.ts';
import { passTurn } from '../bench/turns.ts';
import { noWorseThanReleased, type Workload } from '../bench/workload.ts';

const UPDATES = 10_000;
const WARM_UP = [64, 1, 8, 32];
const BANDS = 4;
/** How many records each loop goes over. The order is mixed, so that a noisy second falls on all bands alike. */
const WIDTHS = {
  full: Array.from({ length: 64 }, (_, loop) => 1 + ((loop * 17) % 64)),
  quick: [1, 17, 33, 49, 16, 32, 48, 64],
};

export const sweep: Workload = {
  name: 'sweep',
  summary: 'Loops of 10,000 updates of 134 bytes over 1 to 64 records, from one client to another.',
  columns: {
    microsEach: 'µs per update',
    spreadPercent: 'Slowest band over fastest, %',
    cpuMicrosEach: 'CPU µs each',
    loadCpuMicrosEach: 'Load CPU µs each',
    peakMb: 'Peak MB',
  },
  targets: [
    { metric: 'microsEach', under: 'deepstream', atLeast: 6 },
    { metric: 'spreadPercent', atMost: 25, noise: 1 },
    noWorseThanReleased('microsEach', 'less'),
  ],
  servers: ['millrace', 'deepstream'],

  measure: (system, { quick }) =>
    underLibraryLoad(system, 'sweep', async (runRound) => {
      const allRounds: (Round & { band: number })[] = [];
      for (const width of [...WARM_UP, ...WIDTHS[quick ? 'quick' : 'full']]) {
        await passTurn();
        const round = await runRound(UPDATES, width);
        if (isFaulty(round)) return summarize([round]);
        allRounds.push({ ...round, band: Math.floor(((width - 1) * BANDS) / 64) });
      }
      const rounds = allRounds.slice(WARM_UP.length);
      const bands = Array.from({ length: BANDS }, (_, index) =>
        median(rounds.filter(({ band }) => band === index).map(({ ms }) => ms)),
      );
      const metrics = summarize(rounds);
      return { ...metrics, ...costsEach(metrics), spreadPercent: 100 * (Math.max(...bands) / Math.min(...bands) - 1) };
    }),
};
