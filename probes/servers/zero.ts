import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { built, Child } from '../bench/child.ts';
import type { Metrics } from '../bench/workload.ts';
import { CURRENT_FOLDER, readManifest } from './builds.ts';
import type { SystemUnderTest } from './system-under-test.ts';

const PACKAGES = join(CURRENT_FOLDER, 'probes/zero/node_modules');
/** Zero needs Node 22 or later, which is installed with it. */
const NODE = join(PACKAGES, `node-linux-${process.arch}/bin/node`);

/** Only its query engine is measured, so it has no server to start. */
export const zero: SystemUnderTest = {
  name: 'zero',
  dialect: 'zero',
  isPeer: true,
  isOnlyWhereListed: true,
  hasSelectors: true,
  async prepare(install) {
    await install('zero-packages');
    if (!existsSync(NODE)) throw new Error(`npm has no Node 22 for ${process.arch}`);
  },
  version: () => readManifest(join(PACKAGES, '@rocicorp/zero')).version,
  start: () => Promise.reject(new Error('zero has no server here')),
};

/** Runs zero/engine.ts on the server's core. */
export async function measureZero(records: number, kind: string): Promise<Metrics> {
  const script = built('zero/engine.js');
  const engine = new Child('server', ['env', 'ZERO_ENABLE_TELEMETRY=false', NODE, script, `${records}`, kind]);
  try {
    return JSON.parse(await engine.readLine()) as Metrics;
  } finally {
    await engine.stop();
  }
}
