// Writes the benchmarks' results into the README and docs/.
import { main, root } from '../scripts/support/shell.js';
import { buildProbes, install } from './prepare.js';

await main(async () => {
  await buildProbes();
  /** @type {typeof import('./report/main.ts')} */
  const { report } = await import(new URL('../build/probes/report/main.js', import.meta.url).href);
  await report(root, install);
});
