import { once } from 'node:events';
import { createServer, type AddressInfo } from 'node:net';
import { Child } from '../bench/child.ts';

/** Makes sure that something a peer or a workload needs is there. Rejects with the reason if it cannot be had. */
export type Install = (
  requirement:
    | 'released'
    | 'peer-packages'
    | 'zero-packages'
    | 'chart-packages'
    | 'chromium'
    | 'nats-server'
    | 'centrifugo'
    | 'redis-server',
) => Promise<void>;

/** What a workload adds to Millrace's settings. Other servers ignore it, unless a field or the server says otherwise. */
export interface ServerSetup {
  /** Opens the HTTP API of a server on which that is optional. */
  readonly needsHttp?: boolean;
  /** Serves `wss://` with the run's certificate. All servers follow this but the floor. */
  readonly tls?: boolean;
  /** Leaves the limits on slow readers at their defaults, on a server that otherwise has them raised. */
  readonly hasStockLimits?: boolean;
  /** Options of `createServer` that JSON can carry. */
  readonly options?: Readonly<Record<string, unknown>>;
  /** The URL of a module whose default export has more options, such as rules. */
  readonly module?: string;
  /** `MILLRACE_CORE`. The default is 'native', so that a node which falls back is never measured by mistake. */
  readonly core?: 'native' | 'wasm';
  /** The flag `--workers`. */
  readonly workers?: number;
  /** Flags of Node's, instead of those that `millrace start` gives it. */
  readonly nodeFlags?: readonly string[];
  /** The node writes a CPU profile when it stops, to a file whose path starts with this. */
  readonly profile?: string;
  /** The node appends the stalls of its event loop to this file. */
  readonly stallLog?: string;
}

export interface RunningServer {
  /** On 127.0.0.1. */
  readonly port: number;
  /** For a server of several nodes: where subscribers and publishers connect, in turn, instead of `port`. */
  readonly subscriberPorts?: readonly number[];
  readonly publisherPorts?: readonly number[];
  /** The processes whose CPU and memory count. */
  readonly pids: readonly number[];
  stop(): Promise<void>;
}

/** A server that can be measured. */
export interface SystemUnderTest<Server extends RunningServer = RunningServer> {
  readonly name: string;
  /** Its protocol, which picks the load generator's dialect (probes/load/dialect.cpp) and a module of probes/clients. */
  readonly dialect: string;
  readonly isPeer: boolean;
  /** Whether it takes part only in workloads whose `servers` list it. */
  readonly isOnlyWhereListed?: boolean;
  /** For a build of Millrace, the root of its package. Its client library is taken from there too. */
  readonly folder?: string;
  /** Whether one subscription can cover many topics. */
  readonly hasSelectors: boolean;
  /** Rejects with the reason if the server cannot be had on this machine. */
  prepare?(install: Install): Promise<void>;
  /** Of the program that was measured. */
  version?(): string;
  start(setup?: ServerSetup): Promise<Server>;
}

/** Starts a program on the server's core, and waits until it prints its `ws://` URL. */
export function startProgram(...command: [string, ...string[]]): Promise<RunningServer> {
  return startWithStopSignal('SIGKILL', command);
}

/** Like `startProgram`, for a program that has work to do when it gets `signal`, and then ends. */
export async function startWithStopSignal(
  signal: NodeJS.Signals,
  command: [string, ...string[]],
): Promise<RunningServer> {
  const child = new Child('server', command);
  return { port: await child.readPort(), pids: [child.pid], stop: () => child.stop(signal) };
}

/** A loopback port that was free a moment ago, for servers that cannot say which one they picked. */
export async function freePort(): Promise<number> {
  const listener = createServer().listen(0, '127.0.0.1');
  await once(listener, 'listening');
  const { port } = listener.address() as AddressInfo;
  await once(listener.close(), 'close');
  return port;
}
