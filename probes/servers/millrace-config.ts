// The config file of a measured node: default settings, plus the `ServerSetup` that a variable holds as JSON.
import type { ServerSetup } from './system-under-test.ts';

const { options, module, profile, stallLog } = JSON.parse(process.env['BENCH_SETUP']!) as ServerSetup;
const imported = module === undefined ? {} : ((await import(module)) as { default: object }).default;
if (profile) await (await import('./profiler.ts')).profileUntilSignalled(profile);
if (stallLog) (await import('./stalls.ts')).logStalls(stallLog);

export default { host: '127.0.0.1', port: 0, data: false, log: { level: 'warn' }, ...options, ...imported };
