// Measures a quiet client while another process misbehaves.
import { existsSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { MisbehaviourName, Played } from '../bystander/offender.ts';
import type { Report, Route } from '../bystander/quiet-client.ts';
import { watchCeiling } from '../servers/memory-watch.ts';
import { longestStall, monotonicMs } from '../servers/stalls.ts';
import type { RunningServer, ServerSetup, SystemUnderTest } from '../servers/system-under-test.ts';
import { built, Child } from './child.ts';
import { readMemory, readPeakMb, readUsage } from './usage.ts';
import { TooSlow } from './watchdog.ts';
import type { Metrics } from './workload.ts';

const CEILING_MB = 2048;

/** For a whole case. The offender and the quiet client end a case much sooner, unless its set-up hangs. */
const CASE_LIMIT_MS = 30_000;

/** The measurement goes on for so long after the offender has left, since releasing what it held is work too. */
const AFTERMATH_MS = 500;

export interface Offence {
  readonly misbehaviour: MisbehaviourName;
  readonly size: number;
  readonly route?: Route | undefined;
  readonly setup?: ServerSetup | undefined;
  readonly ceilingMb?: number;
}

/** Rejects with `TooSlow` if the server passes the ceiling on its memory, or stops answering the quiet client. */
export async function besideOffender(system: SystemUnderTest, offence: Offence): Promise<Metrics> {
  const { misbehaviour, size, route = 'topic', setup, ceilingMb = CEILING_MB } = offence;
  const folder = mkdtempSync(join(tmpdir(), 'millrace-stalls-'));
  const stallLog = join(folder, 'stalls.jsonl');
  const server = await system.start({ ...setup, hasStockLimits: true, stallLog });
  const children: Child[] = [];
  const start = (niceness: number, script: string, ...args: string[]) => {
    const command = [process.execPath, built(`bystander/${script}.js`), system.dialect, `${server.port}`, ...args];
    children.push(new Child('load', ['nice', '-n', `${niceness}`, ...command]));
    return children.at(-1)!;
  };

  const ended = new AbortController();
  const overCeiling = watchCeiling(server.pids, ceilingMb, ended.signal).then(() => {
    throw new TooSlow(`stopped at ${ceilingMb} MB of memory`);
  });
  const overdue = sleep(CASE_LIMIT_MS, undefined, { signal: ended.signal }).then(() => {
    throw new TooSlow(`over ${CASE_LIMIT_MS / 1000} s with its set-up`);
  });
  const play = async () => {
    // The two share a core, on which the quiet client runs as soon as it has work.
    const offender = start(10, 'offender', misbehaviour, `${size}`);
    await offender.readLine();
    ended.signal.throwIfAborted();
    return measure(server, offender, start(0, 'quiet-client', route), stallLog);
  };
  try {
    return { ...(await Promise.race([play(), overCeiling, overdue])), size };
  } finally {
    // The ceiling holds while a profiled node writes its profile.
    await server.stop().finally(() => ended.abort());
    await Promise.all(children.map((child) => child.stop()));
    rmSync(folder, { recursive: true });
  }
}

async function measure(
  { pids }: RunningServer,
  offender: Child,
  quietClient: Child,
  stallLog: string,
): Promise<Metrics> {
  const readReport = async () => {
    const report = JSON.parse(await quietClient.readLine()) as Report;
    if ('silentMs' in report) throw new TooSlow(`the bystander had no answer for ${report.silentMs / 1000} s`);
    return report;
  };
  const misbehave = async () => {
    offender.writeLine('');
    const played = JSON.parse(await offender.readLine()) as Played;
    await sleep(AFTERMATH_MS);
    quietClient.writeLine('');
    return played;
  };

  await readReport(); // It is empty, and says that the warm-up is over.
  // A cluster lists its node before its Redis.
  const node = pids.slice(0, 1);
  const [before, beforeMb] = [readUsage(pids), readMemory(node, 'now') / 2 ** 20];
  const beganMs = monotonicMs();
  quietClient.writeLine('');
  const [report, played] = await Promise.all([readReport(), misbehave()]);
  const cpuMs = readUsage(pids).cpuMs - before.cpuMs;
  // Only Millrace writes the log.
  const stall = existsSync(stallLog) ? longestStall(stallLog, beganMs) : {};
  return { ...report, ...played, ...stall, cpuMs, beforeMb, peakMb: readPeakMb(node) };
}
