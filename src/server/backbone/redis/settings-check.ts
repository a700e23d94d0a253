import type { Redis } from 'ioredis';
import type { Log } from '../../log.ts';

/** Says if Redis is set up to lose what it is given. It asks with INFO, since managed services often forbid CONFIG. */
export async function warnAboutSettings(redis: Redis, log: Log): Promise<void> {
  const info = await redis.info('memory', 'persistence');
  const setting = (name: string): string | undefined => new RegExp(`^${name}:(\\S+)`, 'm').exec(info)?.[1];

  const policy = setting('maxmemory_policy');
  if (policy !== undefined && policy !== 'noeviction') {
    log.warn('Redis evicts keys when it is full (%s), and records with them: set maxmemory-policy noeviction', policy);
  }
  if (setting('aof_enabled') === '0') {
    log.warn('Redis keeps no append-only file, so its restart loses confirmed writes: set appendonly yes');
  }
}
