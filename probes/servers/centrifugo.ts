import { once } from 'node:events';
import { rmSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { built, Child } from '../bench/child.ts';
import { certificate } from './certificate.ts';
import { goProgram } from './go-programs.ts';
import { freePort, type SystemUnderTest } from './system-under-test.ts';

const program = goProgram('centrifugo');
const START = { tries: 400, everyMs: 50 };

/** A burst must not make a subscriber look like a slow consumer, nor a publisher's batch look too large. */
const RAISED_LIMITS = {
  client: { queue_max_size: 2 ** 30, channel_limit: 1000 },
  websocket: { write_timeout: '60s', message_size_limit: 2 ** 20 },
};

/** It follows two of Millrace's options: `redis`, and the `history` of the first of `topics`, for all channels. */
interface FollowedOptions {
  readonly redis?: string;
  readonly topics?: readonly { readonly history?: { readonly size: number } }[];
}

export const centrifugo: SystemUnderTest = {
  name: 'centrifugo',
  dialect: 'centrifugo',
  isPeer: true,
  hasSelectors: true,

  prepare: (install) => install('centrifugo'),

  version: () => program.version,

  async start({ options = {}, hasStockLimits, needsHttp, tls } = {}) {
    const port = await freePort();
    const { redis, topics } = options as FollowedOptions;
    const history = topics?.[0]?.history;
    const settings = {
      http_server: {
        address: '127.0.0.1',
        port,
        ...(tls && { tls: { enabled: true, cert_pem: certificate().file, key_pem: certificate().file } }),
      },
      log: { level: 'error' },
      usage_stats: { disabled: true },
      // Like a node without `auth`, it lets anybody do anything.
      client: { insecure: true, ...(!hasStockLimits && RAISED_LIMITS.client) },
      websocket: { use_write_buffer_pool: true, ...(!hasStockLimits && RAISED_LIMITS.websocket) },
      http_api: { insecure: true },
      uni_sse: { enabled: needsHttp === true },
      ...(redis && { engine: { type: 'redis', redis: { address: redis } } }),
      ...(history && { channel: { without_namespace: { history_size: history.size, history_ttl: '1h' } } }),
    };
    const file = built(`centrifugo-${port}.json`);
    writeFileSync(file, JSON.stringify(settings));
    // Its log goes to stderr, which `Child` always reads.
    const child = new Child('server', ['sh', '-c', 'exec "$0" --config "$1" >&2', program.path, file]);
    try {
      for (let tries = 0; tries < START.tries; tries++) {
        if (await isListening(port)) return { port, pids: [child.pid], stop: () => child.stop() };
        await sleep(START.everyMs);
      }
      await child.stop();
      throw new Error(`centrifugo did not start: ${child.errors}`);
    } finally {
      rmSync(file);
    }
  },
};

/** The same server, to which the load generator speaks JSON instead of Protocol Buffers. */
export const centrifugoJson: SystemUnderTest = {
  ...centrifugo,
  name: 'centrifugo-json',
  dialect: 'centrifugo-json',
  isOnlyWhereListed: true,
};

async function isListening(port: number): Promise<boolean> {
  const socket = connect(port, '127.0.0.1');
  try {
    await once(socket, 'connect');
    return true;
  } catch {
    return false;
  } finally {
    socket.destroy();
  }
}
