import { freePort, TestProcess } from './processes.js';
import { findTool } from './system-tools.js';

/**
 * Starts an empty redis-server on loopback that writes no files. The suite calls `needs('redis-server')`, and stops it.
 * The result is a `TestProcess` with `port` and `url`. Pass that `port` again to restart it in the same place.
 */
export async function startRedis({ port, args = [] } = {}) {
  port ??= await freePort();
  const settings = ['--bind', '127.0.0.1', '--port', String(port), '--save', '', ...args];
  const redis = new TestProcess(findTool('redis-server'), settings);
  await redis.waitFor('stdout', /Ready to accept connections/);
  return Object.assign(redis, { port, url: `redis://127.0.0.1:${port}` });
}
