// Writes the benchmarks' results into docs/performance.md.
import { join } from 'node:path';
import { main, root } from '../scripts/support/shell.js';
import { buildProbes, install } from './prepare.js';

await main(async () => {
  await buildProbes();
  /** @type {typeof import('./report/main.ts')} */
  const { report } = await import(new URL('../build/probes/report/main.js', import.meta.url).href);
  await report(join(root, 'docs/performance.md'), install);
});
