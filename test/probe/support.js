import { afterTest } from '../support/cleanup.js';
import { spawnCli } from '../support/processes.js';

/** Starts a probe and waits until it accepts commands. The result is a `TestProcess` with the probe's `id`. */
export function spawnProbe(control, ...flags) {
  return spawnProbeWith({}, control, ...flags);
}

/** The same, with the options of `spawnCli`. */
export async function spawnProbeWith(options, control, ...flags) {
  const probe = spawnCli(['probe', '--control', control.url ?? control, ...flags], options);
  afterTest(() => probe.stop('SIGKILL'));
  const [, id] = await probe.waitFor('stderr', /probe (\w+) is waiting/);
  return Object.assign(probe, { id });
}
