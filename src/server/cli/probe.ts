import { hostname } from 'node:os';
import type { Command } from 'commander';
import type { Client } from '../../client/index.ts';
import type { ProbeOptions } from '../../probe/probe.ts';
import { MillraceError } from '../../protocol/errors.ts';
import { variable } from './arguments.ts';
import { DEFAULT_URL, withClient } from './connection.ts';
import { onStopRequest } from './stop-requests.ts';
import { examples, note } from './terminal.ts';

interface ProbeFlags {
  control?: string;
  token?: string;
  targetToken?: string;
  name?: string;
}

export function addProbe(program: Command): void {
  program
    .command('probe')
    .summary('make load for the dashboard')
    .description("Start a probe, which makes load when a node's dashboard tells it to. Ctrl-C or SIGTERM ends it.")
    .option('--control <url>', `the node that gives the orders (default: $MILLRACE_URL, or ${DEFAULT_URL})`)
    .option('--token <token>', "an admin's token for that node (default: $MILLRACE_TOKEN)")
    .option('--target-token <token>', 'the token for the node under test (default: $MILLRACE_TARGET_TOKEN)')
    .option('--name <name>', 'what the dashboard calls the probe (default: the host and the process id)')
    .addHelpText('after', examples('probe --control ws://10.0.0.7:6020 --name london-1'))
    .action(probe);
}

async function probe(flags: ProbeFlags): Promise<void> {
  const options: ProbeOptions = {
    name: flags.name || `${hostname()}-${process.pid}`,
    controlUrl: flags.control ?? variable('MILLRACE_URL') ?? DEFAULT_URL,
    controlToken: flags.token ?? variable('MILLRACE_TOKEN'),
    targetToken: flags.targetToken ?? variable('MILLRACE_TARGET_TOKEN'),
  };
  const connection = { url: options.controlUrl, token: options.controlToken };
  await withClient(connection, (client) => serve(client, options), { keepReconnecting: true, urlFlag: '--control' });
}

async function serve(client: Client, options: ProbeOptions): Promise<void> {
  const { Probe } = await import('../../probe/probe.ts');
  const running = new Probe(client, options);
  const { settings } = running;
  settings.ready.catch(() => {}); // The status tells of that, and of a later end too.
  try {
    await new Promise((resolve, reject) => {
      onStopRequest(resolve);
      settings.on('status', (status) => {
        if (status === 'live') note(`The probe ${running.id} is waiting for orders from ${options.controlUrl}`);
        else if (status === 'stale') note(`Lost the control node, and trying again. ${running.whyCutOff}`);
        else if (settings.error?.code !== 'DENIED') reject(settings.error);
        else reject(new MillraceError('DENIED', "Only an admin can run a probe: give an admin's token with --token"));
      });
    });
  } finally {
    await running.close();
  }
}
