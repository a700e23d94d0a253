import { readFileSync } from 'node:fs';
import { cpus, release, totalmem } from 'node:os';

export function describeMachine(): string {
  const cpuInfo = readFileSync('/proc/cpuinfo', 'utf8');
  // A hypervisor may hide the model's name, and not its numbers.
  const numbers = /^cpu family\s*: (\d+)\nmodel\s*: (\d+)/m.exec(cpuInfo);
  const model = `${cpus()[0]?.model.trim()}${numbers ? ` (family ${numbers[1]}, model ${numbers[2]})` : ''}`;
  const cores = `${cpus().length} ${/\bhypervisor\b/.test(cpuInfo) ? 'virtual ' : ''}cores`;
  const kernel = /^\d+\.\d+/.exec(release())?.[0];
  return `${model}, ${cores}, ${Math.round(totalmem() / 2 ** 30)} GB, Linux ${kernel}, Node ${process.versions.node}`;
}
