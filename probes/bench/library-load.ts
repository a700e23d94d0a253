import type { Scenario } from '../clients/main.ts';
import type { Contender, RunningServer, ServerSetup } from '../servers/contender.ts';
import { built, Child } from './child.ts';
import type { Round } from './load.ts';
import { readPeakMb, readUsage } from './usage.ts';
import { supervise } from './watchdog.ts';
import type { Figures } from './workload.ts';

/** No reader may be spared a version, since every one is counted. */
const SETUP: ServerSetup = { options: { topics: [{ match: '**', conflate: false }] } };

/** Runs `measure` on a fresh server, with a scenario of probes/clients played by that server's own client library. */
export async function underLibraryLoad<Server extends RunningServer>(
  contender: Contender<Server>,
  scenario: Scenario,
  measure: (play: (count: number, width: number) => Promise<Round>, server: Server) => Promise<Figures>,
): Promise<Figures> {
  const server = await contender.start(SETUP);
  const { port, pids, publisherPorts: ports = [port] } = server;
  const clients = new Child('load', [
    process.execPath,
    built('clients/main.js'),
    contender.name,
    ports.join(),
    scenario,
  ]);
  try {
    await supervise(clients.readLine(), pids, () => void clients.stop());
    const figures = await measure(async (count, width) => {
      const before = readUsage(pids);
      clients.writeLine(`${count} ${width}`);
      const report = await supervise(clients.readLine(), pids, () => clients.writeLine(''));
      return { ...(JSON.parse(report) as Round), cpuMs: readUsage(pids).cpuMs - before.cpuMs };
    }, server);
    return { ...figures, peakMb: readPeakMb(pids) };
  } finally {
    await Promise.all([server.stop(), clients.stop()]);
  }
}
