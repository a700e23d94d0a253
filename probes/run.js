// Starts the benchmarks. README.md, in this folder, describes them.
import { main } from '../scripts/support/shell.js';
import { buildProbes, install } from './prepare.js';

await main(async () => {
  await buildProbes();
  /** @type {typeof import('./bench/main.ts')} */
  const { bench } = await import(new URL('../build/probes/bench/main.js', import.meta.url).href);
  await bench(install);
});
