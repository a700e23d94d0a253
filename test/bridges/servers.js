// The processes of a check. Each listens on loopback only, and keeps its port and its data when it is started again.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { chownSync, mkdtempSync, rmSync } from 'node:fs';
import { connect } from 'node:net';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { root } from '../../scripts/support/shell.js';
import { afterTest } from '../support/cleanup.js';
import { temporaryFolder } from '../support/folders.js';
import { freePort, TestProcess } from '../support/processes.js';
import { installKafka, installPostgres, installRabbitMq } from './install.js';

const HOST = '127.0.0.1';
const NOBODY = 65_534;
const WAIT_MS = 180_000;

/** Resolves with the first truthy result of `condition`. It polls slowly, since a condition here may be a query. */
export async function waitUntil(what, condition) {
  for (const deadline = performance.now() + WAIT_MS; performance.now() < deadline; await sleep(100)) {
    const result = await condition();
    if (result) return result;
  }
  throw new Error(`Timed out waiting until ${what}`);
}

const running = new Set();
process.on('exit', () => running.forEach((service) => void service.kill()));
// A process group of its own does not get the terminal's Ctrl-C.
process.on('SIGINT', () => process.exit(130));

/** A program that can be killed, with all the processes that it has started, and started again. */
export class Service {
  /** What all its runs have printed. */
  output = '';
  #command;
  #options;
  #isReady;
  #process;
  #restartTimer;

  /** `isReady` gets what the current run has printed. With `restarts`, a run that ends by itself is followed by another. */
  constructor(command, isReady, { restarts = false, ...options } = {}) {
    this.#command = command;
    this.#options = { ...options, detached: true };
    this.#isReady = isReady;
    this.restarts = restarts;
    afterTest(() => this.kill());
  }

  async start() {
    this.#spawn();
    await waitUntil(`${this.#command.join(' ')} is ready`, () => {
      assert.ok(this.#process || this.restarts, `${this.#command[0]} has ended:\n${this.output}`);
      return this.#process && this.#isReady(this.#process.stdout + this.#process.stderr);
    }).catch((cause) => {
      throw new Error(`${cause.message}\n${this.output.slice(-3000)}`, { cause });
    });
    return this;
  }

  async kill() {
    const run = this.#process;
    this.#process = undefined;
    running.delete(this);
    clearTimeout(this.#restartTimer);
    if (!run) return;
    process.kill(-run.child.pid, 'SIGKILL');
    await run.ended;
  }

  #spawn() {
    const [program, ...args] = this.#command;
    const run = (this.#process = new TestProcess(program, args, this.#options));
    running.add(this);
    for (const stream of [run.child.stdout, run.child.stderr]) stream.on('data', (text) => (this.output += text));
    run.child.on('exit', () => {
      if (this.#process !== run) return;
      this.#process = undefined;
      if (this.restarts) this.#restartTimer = setTimeout(() => this.#spawn(), 500);
    });
  }
}

function accepts(port) {
  return new Promise((resolve) => {
    const socket = connect(port, HOST);
    socket.on('error', () => resolve(false));
    socket.on('connect', () => resolve(!!socket.destroy()));
  });
}

async function runToEnd([program, ...args], options) {
  const { code, stdout, stderr } = await new TestProcess(program, args, options).ended;
  assert.equal(code, 0, stdout + stderr);
}

/** A token is a user's id. */
export async function startMillrace() {
  const port = await freePort();
  const topics = [{ match: 'orders/**', changes: { size: 1_000_000 } }];
  const config = `export default { port: ${port}, topics: ${JSON.stringify(topics)}, auth: ({ token }) => ({ id: token }) }`;
  const cwd = temporaryFolder({ 'millrace.config.mjs': config });
  const command = [process.execPath, join(root, 'dist/server/cli/main.js'), 'start'];
  const service = await new Service(command, (output) => output.includes('ws://'), { cwd }).start();
  return Object.assign(service, { url: `ws://${HOST}:${port}`, cwd });
}

export async function startPostgres() {
  const [programs, port] = [await installPostgres(), await freePort()];
  const data = mkdtempSync(join(tmpdir(), 'millrace-postgres-'));
  process.on('exit', () => rmSync(data, { recursive: true, force: true }));
  // PostgreSQL refuses to run as root.
  const options = { cwd: data, ...(process.getuid() === 0 && { uid: NOBODY, gid: NOBODY }) };
  if (options.uid) chownSync(data, NOBODY, NOBODY);
  await runToEnd(
    [join(programs, 'initdb'), '-D', data, '-U', 'postgres', '-A', 'trust', '-E', 'UTF8', '--no-locale', '--no-sync'],
    options,
  );
  const command = [join(programs, 'postgres'), '-D', data, '-h', HOST, '-p', `${port}`, '-k', ''];
  const service = new Service(command, (output) => output.includes('ready to accept connections'), options);
  return Object.assign(await service.start(), { url: `postgres://postgres@${HOST}:${port}/postgres` });
}

export async function startKafka() {
  const [classPath, port, controllerPort] = [await installKafka(), await freePort(), await freePort()];
  const settings = `
    process.roles=broker,controller
    node.id=1
    listeners=PLAINTEXT://${HOST}:${port},CONTROLLER://${HOST}:${controllerPort}
    controller.listener.names=CONTROLLER
    controller.quorum.voters=1@${HOST}:${controllerPort}
    log.dirs=data
    offsets.topic.replication.factor=1
    offsets.topic.num.partitions=1
    group.initial.rebalance.delay.ms=0
    log.cleaner.dedupe.buffer.size=4194304`;
  const cwd = temporaryFolder({ 'server.properties': settings });
  const java = ['java', '-Xmx512m', '-XX:TieredStopAtLevel=1', '-XX:+UseSerialGC', '-cp', classPath];
  const format = ['format', '--config', 'server.properties', `--cluster-id=${randomBytes(16).toString('base64url')}`];
  await runToEnd([...java, 'kafka.tools.StorageTool', ...format], { cwd });
  const service = new Service([...java, 'kafka.Kafka', 'server.properties'], () => accepts(port), { cwd });
  return Object.assign(await service.start(), { broker: `${HOST}:${port}` });
}

export async function startRabbitMq() {
  const programs = await installRabbitMq();
  const [port, erlangPort, epmdPort] = [await freePort(), await freePort(), await freePort()];
  const cwd = temporaryFolder({
    'rabbitmq.conf': `listeners.tcp.1 = ${HOST}:${port}\ndistribution.listener.interface = ${HOST}\n`,
    plugins: '[].',
  });
  const env = {
    PATH: programs + delimiter + process.env.PATH,
    HOME: cwd,
    ERL_EPMD_ADDRESS: HOST,
    ERL_EPMD_PORT: `${epmdPort}`,
    RABBITMQ_NODENAME: 'rabbit@localhost',
    RABBITMQ_DIST_PORT: `${erlangPort}`,
    RABBITMQ_CONFIG_FILE: join(cwd, 'rabbitmq.conf'),
    RABBITMQ_ENABLED_PLUGINS_FILE: join(cwd, 'plugins'),
    RABBITMQ_MNESIA_BASE: join(cwd, 'data'),
    RABBITMQ_LOG_BASE: cwd,
    RABBITMQ_LOGS: '-',
  };
  // Erlang would start this name server by itself, as a daemon that outlives the check.
  await new Service([join(programs, 'epmd')], () => accepts(epmdPort), { env }).start();
  const isReady = (output) => output.includes('Server startup complete');
  const service = new Service([join(programs, 'rabbitmq-server')], isReady, { cwd, env });
  return Object.assign(await service.start(), { url: `amqp://${HOST}:${port}` });
}
