import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';

const allowed = /^Cpus_allowed_list:\s*(\S+)/m.exec(readFileSync('/proc/self/status', 'utf8'))![1]!.split(/[,-]/);

/** The first and the last core that this process may use: the two least likely to share hardware. */
export const cores = { server: allowed.at(-1)!, load: allowed[0]! };

/** Moves this process to the load's core, so that it never takes time from a server. */
export function leaveServerCore(): void {
  execFileSync('taskset', ['--all-tasks', '--cpu-list', '--pid', cores.load, String(process.pid)]);
}
