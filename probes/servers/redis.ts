import { Redis } from 'ioredis';
import { mkdtempSync, rmSync } from 'node:fs';
import { built, Child } from '../bench/child.ts';
import { freePort } from './system-under-test.ts';

export interface RunningRedis {
  readonly url: string;
  readonly pid: number;
  /** How many bytes it has read and written so far, over all its connections. */
  readTraffic(): Promise<{ bytesIn: number; bytesOut: number }>;
  /** The size of its append-only file, which is never rewritten. */
  readAppendedBytes(): Promise<number>;
  call(command: string, ...args: (string | number)[]): Promise<unknown>;
  stop(): Promise<void>;
}

/** Starts an empty Redis on the server's core, with an append-only file as the manual advises. */
export async function startRedis(moreSettings: object = {}): Promise<RunningRedis> {
  const port = await freePort();
  const dir = mkdtempSync(built('redis-'));
  // A rewrite of the file forks a process, which would escape both the accounts and `stop`.
  const settings = { bind: '127.0.0.1', port, dir, save: '', appendonly: 'yes', 'auto-aof-rewrite-percentage': 0 };
  const flags = Object.entries({ ...settings, ...moreSettings }).flatMap(([name, value]) => [
    `--${name}`,
    String(value),
  ]);
  const child = new Child('server', ['redis-server', ...flags]);
  while (!(await child.readLine()).includes('Ready to accept connections'));

  const url = `redis://127.0.0.1:${port}`;
  const observer = new Redis(url, { retryStrategy: null });
  return {
    url,
    pid: child.pid,
    async readTraffic() {
      const stats = await observer.info('stats');
      const total = (way: string) => Number(new RegExp(`^total_net_${way}_bytes:(\\d+)`, 'm').exec(stats)![1]);
      return { bytesIn: total('input'), bytesOut: total('output') };
    },
    async readAppendedBytes() {
      const status = await observer.info('persistence');
      // What is still in the buffer is waiting for a slow sync of the file.
      const size = (field: string) => Number(new RegExp(`^aof_${field}:(\\d+)`, 'm').exec(status)![1]);
      return size('current_size') + size('buffer_length');
    },
    call: (command, ...args) => observer.call(command, ...args),
    async stop() {
      observer.disconnect();
      await child.stop();
      rmSync(dir, { recursive: true });
    },
  };
}
