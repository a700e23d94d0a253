import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { built, Child } from '../bench/child.ts';
import { certificate } from './certificate.ts';
import { goProgram } from './go-programs.ts';
import { freePort, startProgram, type SystemUnderTest } from './system-under-test.ts';

const program = goProgram('nats-server');

export const nats: SystemUnderTest = {
  name: 'nats',
  dialect: 'nats',
  isPeer: true,
  hasSelectors: true,

  async prepare(install) {
    await install('nats-server');
    await install('peer-packages'); // For its client library.
  },

  version: () => program.version,

  async start({ hasStockLimits, tls } = {}) {
    const port = await freePort();
    const security = tls ? { tls: { cert_file: certificate().file, key_file: certificate().file } } : { no_tls: true };
    const settings = {
      listen: '127.0.0.1:-1',
      websocket: { listen: `127.0.0.1:${port}`, compression: false, ...security },
      // A burst must not make a subscriber look like a slow consumer.
      ...(!hasStockLimits && { max_pending: 2 ** 30, write_deadline: '60s' }),
    };
    const file = built(`nats-${port}.json`);
    writeFileSync(file, JSON.stringify(settings));
    try {
      // It logs its URL to stderr, and only stdout is read.
      return await startProgram('sh', '-c', 'exec "$0" --config "$1" 2>&1', program.path, file);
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
    const child = new Child('server', ['sh', '-c', 'exec "$0" "$@" 2>&1', program.path, ...flags]);
    while (!(await child.readLine()).includes('Server is ready'));
    return { port, pids: [child.pid], stop: () => child.stop().finally(() => rmSync(folder, { recursive: true })) };
  },
};
