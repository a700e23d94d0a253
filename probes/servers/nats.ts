import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { built, Child } from '../bench/child.ts';
import { freePort, startProgram, type SystemUnderTest } from './system-under-test.ts';

export const nats: SystemUnderTest = {
  name: 'nats',
  dialect: 'nats',
  isPeer: true,
  hasSelectors: true,

  async prepare(install) {
    await install('nats-server');
    await install('peer-packages'); // For its client library.
  },

  version: () => execFileSync('nats-server', ['--version'], { encoding: 'utf8' }).replace(/^\D+/, '').trim(),

  async start({ hasStockLimits } = {}) {
    const port = await freePort();
    const settings = {
      listen: '127.0.0.1:-1',
      websocket: { listen: `127.0.0.1:${port}`, no_tls: true, compression: false },
      // A burst must not make a subscriber look like a slow consumer.
      ...(!hasStockLimits && { max_pending: 2 ** 30, write_deadline: '60s' }),
    };
    const file = built(`nats-${port}.json`);
    writeFileSync(file, JSON.stringify(settings));
    try {
      // It logs its URL to stderr, and only stdout is read.
      return await startProgram('sh', '-c', 'exec nats-server --config "$0" 2>&1', file);
    } finally {
      rmSync(file);
    }
  },
};

/** NATS with JetStream in an empty folder. Its `port` is for plain TCP, on which its client is fastest. */
export const jetStream: SystemUnderTest = {
  ...nats,
  async start() {
    const [port, folder] = [await freePort(), mkdtempSync(built('jetstream-'))];
    const flags = ['--addr', '127.0.0.1', '--port', String(port), '--jetstream', '--store_dir', folder];
    const child = new Child('server', ['sh', '-c', 'exec nats-server "$@" 2>&1', 'sh', ...flags]);
    while (!(await child.readLine()).includes('Server is ready'));
    return { port, pids: [child.pid], stop: () => child.stop().finally(() => rmSync(folder, { recursive: true })) };
  },
};
