import { fileURLToPath } from 'node:url';
import { Option, type Command } from 'commander';
import type { Server } from '../server.ts';
import { booleanVariable, dataFromVariables, invalidOption, parseInteger, variable } from './arguments.ts';
import { DEFAULT_CONFIG_FILE, loadConfig, type RawOptions } from './config-file.ts';
import {
  adaptOldGenerationGrowth,
  allowYoungGenerationGrowth,
  avoidSocketGarbage,
  keepTicksFast,
  withoutOptimizing,
  setHeapFlags,
  setInliningFlag,
} from './v8-flags.ts';
import { collectEarly } from './v8-collections.ts';
import { favourEventLoop } from './v8-threads.ts';
import { onStopRequest } from './stop-requests.ts';
import { examples } from './terminal.ts';

export interface StartFlags {
  host?: string;
  port?: string;
  config?: string;
  data?: string;
  memory?: true;
  redis?: string;
  prefix?: string;
  upstream?: string;
  upstreamToken?: string;
  workers?: string;
  drainMs?: string;
  allowAnonymous?: true;
}

/** Only in a cluster or on an edge do clients have another node to go to. */
const CLUSTER_DRAIN_MS = '2000';

/** Far more than any machine gains from. It keeps a slip of the finger from starting thousands of processes. */
const MAX_WORKERS = 256;

const VARIABLES_HELP = `
Each flag is also a variable, such as MILLRACE_PORT=7000 or MILLRACE_MEMORY=true.
Flags win over variables, and variables over the config file.`;

export function addStart(program: Command): void {
  program
    .command('start')
    .summary('start a node')
    .description('Start a node, and print its URL once it is ready. Ctrl-C or SIGTERM closes it.')
    .option('--host <address>', 'the address to listen on (default: 127.0.0.1)')
    .option('--port <number>', 'the port to listen on; 0 picks a free one (default: 6020)')
    .option('--config <file>', `a module whose default export is the options (default: ${DEFAULT_CONFIG_FILE})`)
    .option('--data <folder>', 'where to store data (default: ./data)')
    .addOption(new Option('--memory', 'store nothing on disk').conflicts('data'))
    .option('--redis <url>', 'join the cluster that shares this Redis, such as redis://localhost:6379')
    .option('--prefix <name>', 'what the keys and channels of that cluster start with (default: millrace)')
    .option(
      '--upstream <urls>',
      'be an edge of this origin, such as ws://origin:6020; commas part the nodes of a cluster',
    )
    .option('--upstream-token <token>', "an admin's credential at that origin")
    .option(
      '--workers <number>',
      'run this many nodes behind the port, each in a process of its own: one for each core',
    )
    .option(
      '--drain-ms <ms>',
      'the time over which closing sends clients away (default: 2000 with --redis or --upstream, else 0)',
    )
    .option('--allow-anonymous', 'admit clients without a login on an address other than loopback')
    .addHelpText('after', VARIABLES_HELP)
    .addHelpText(
      'after',
      examples('start --port 7000 --memory', 'start --host 0.0.0.0 --config production.mjs --workers 2'),
    )
    .action(start);
}

async function start(flags: StartFlags): Promise<void> {
  const workers = flags.workers ?? variable('MILLRACE_WORKERS');
  if (workers === undefined) {
    return runNode(flags, {
      createServer: async (options) => (await import('../index.ts')).createServer(options),
      onListening: announce,
    });
  }
  const count = parseInteger(flags.workers === undefined ? 'MILLRACE_WORKERS' : '--workers', workers, 1, MAX_WORKERS);
  const { Primary } = await import('../workers/primary.ts');
  const primary = new Primary(count, fileURLToPath(new URL('worker-main.js', import.meta.url)), [
    JSON.stringify(flags),
  ]);
  onStopRequest(() => primary.stop());
  await primary.run(announce);
}

/** What differs between a node that runs alone and a worker. */
interface NodeHost {
  createServer(options: RawOptions): Promise<Server>;
  onListening(url: string): void | Promise<void>;
  /** Closes the node, as a signal does. */
  readonly stopRequested?: Promise<void>;
}

/** Runs a node in this process, until it is told to stop. */
export async function runNode(flags: StartFlags, host: NodeHost): Promise<void> {
  setHeapFlags();
  setInliningFlag();
  favourEventLoop();
  avoidSocketGarbage();
  keepTicksFast();
  const options = await withoutOptimizing(() => resolveOptions(flags));
  const server = await withoutOptimizing(() => host.createServer(options));
  server.coreLogLevel = 'info';
  const drain =
    flags.drainMs ?? variable('MILLRACE_DRAIN_MS') ?? (options.redis || options.upstream ? CLUSTER_DRAIN_MS : '0');
  const drainMs = parseInteger(flags.drainMs ? '--drain-ms' : 'MILLRACE_DRAIN_MS', drain, 0, 3_600_000);

  const signalled = new Promise(onStopRequest);
  // The server logs why a reload failed. On Windows, SIGHUP also stops the node.
  if (typeof options.tls === 'function') process.on('SIGHUP', () => void server.reloadTls().catch(() => {}));
  try {
    const { url } = await withoutOptimizing(() => server.listen());
    collectEarly(Boolean(options.redis || options.upstream));
    allowYoungGenerationGrowth();
    adaptOldGenerationGrowth();
    await host.onListening(url);
    await Promise.race([signalled, host.stopRequested ?? signalled]);
  } finally {
    await server.close({ drainMs });
  }
}

function announce(url: string): void {
  console.log(`Millrace is listening on ${url}`);
}

/** A variable is read only where no flag overrides it, so a flag can get past a wrong one. */
async function resolveOptions(flags: StartFlags): Promise<RawOptions> {
  const config = await loadConfig(flags.config ?? variable('MILLRACE_CONFIG'));
  return {
    ...config,
    host: flags.host ?? variable('MILLRACE_HOST') ?? config.host,
    port: flags.port === undefined ? (portVariable() ?? config.port) : parsePort('--port', flags.port),
    data: flags.memory ? false : (flags.data ?? dataFromVariables(config.data)),
    redis: flags.redis ?? variable('MILLRACE_REDIS') ?? config.redis,
    prefix: flags.prefix ?? variable('MILLRACE_PREFIX') ?? config.prefix,
    upstream: resolveUpstream(flags, config.upstream),
    allowAnonymous: flags.allowAnonymous ?? booleanVariable('MILLRACE_ALLOW_ANONYMOUS') ?? config.allowAnonymous,
  };
}

/** The upstream's URL and token can each come from outside the file, so that a token need not be written there. */
function resolveUpstream(flags: StartFlags, configured: unknown): unknown {
  const url = (flags.upstream ?? variable('MILLRACE_UPSTREAM'))?.split(',').map((each) => each.trim());
  if (!url && configured === undefined) {
    if (flags.upstreamToken) throw invalidOption('--upstream-token is for an edge: give its origin with --upstream');
    return undefined;
  }
  const token = flags.upstreamToken ?? variable('MILLRACE_UPSTREAM_TOKEN');
  if (!url && typeof configured !== 'object') return configured;
  return { ...(typeof configured === 'object' && configured), ...(url && { url }), ...(token && { token }) };
}

function parsePort(source: string, text: string): number {
  return parseInteger(source, text, 0, 65535);
}

function portVariable(): number | undefined {
  const text = variable('MILLRACE_PORT');
  // Kubernetes sets MILLRACE_PORT=tcp://… in every pod beside a Service called millrace.
  return text === undefined || text.startsWith('tcp://') ? undefined : parsePort('MILLRACE_PORT', text);
}
