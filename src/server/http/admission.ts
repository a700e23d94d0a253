import { BlockList, isIPv6 } from 'node:net';
import { quote } from '../../protocol/errors.ts';
import type { Config } from '../config/config.ts';
import type { RequestHead } from './request.ts';

const loopback = new BlockList();
loopback.addSubnet('127.0.0.0', 8);
loopback.addAddress('::1', 'ipv6');

/** Whether a host name or address can only mean this machine. */
export function isLoopback(host: string): boolean {
  if (host === 'localhost' || host === '127.0.0.1' || host === '[::1]' || host.endsWith('.localhost')) return true;
  return loopback.check(host, isIPv6(host) ? 'ipv6' : 'ipv4');
}

/** Whether the node trusts whoever reaches it, and so must be reachable from this machine only. */
export function isPrivate(config: Config): boolean {
  return !config.auth && !config.allowAnonymous;
}

/** Why `request` must be turned away, if it must. */
export function objectionTo({ headers, localAddress }: RequestHead, config: Config): string | undefined {
  // A Unix socket has no address, and is local too.
  const isLocal = localAddress === undefined || isLoopback(localAddress);
  if (!isLocal && isPrivate(config)) return 'A node without auth serves loopback only, unless allowAnonymous is set';

  // Only browsers send an origin, and only they can be made to connect by somebody else's page.
  const { origin, host } = headers;
  if (origin === undefined || config.origins.includes(origin) || config.origins.includes('*')) return undefined;
  const page = URL.parse(origin);
  if (page && isLocal && isLoopback(page.hostname)) return undefined;
  // Any site can point its own name at 127.0.0.1, so on a private node a matching Host proves nothing.
  if (page && page.host === host && !isPrivate(config)) return undefined;
  return `Pages from ${quote(origin)} may not connect: add that origin to the option "origins"`;
}
