// Decides from a request's address, `Host` and `Origin` whether the node may serve it, before any login.

import { BlockList, isIPv6 } from 'node:net';
import { quote } from '../../protocol/errors.ts';
import { isPrivate, type Config } from '../config/config.ts';
import type { RequestHead } from './request.ts';

const loopback = new BlockList();
loopback.addSubnet('127.0.0.0', 8);
loopback.addAddress('::1', 'ipv6');

/** Whether a host name or address can only mean this machine. */
export function isLoopback(host: string): boolean {
  if (host === 'localhost' || host === '127.0.0.1' || host === '[::1]' || host.endsWith('.localhost')) return true;
  return loopback.check(host, isIPv6(host) ? 'ipv6' : 'ipv4');
}

/** The address of the client, which is the peer's unless the peer is a proxy that `trustProxy` names. */
export function addressOf({ address, headers }: RequestHead, { trustProxy }: Config): string | undefined {
  return trustProxy ? trustProxy(address, headers['x-forwarded-for']?.toString()) : address;
}

/** The reason to refuse `request`, or `undefined` if it may be served. */
export function objectionTo(request: RequestHead, config: Config): string | undefined {
  const { host, origin } = request.headers;
  if (origin === undefined && !isPrivate(config)) return undefined;
  const isLocal = isFromThisMachine(request);
  const objection = objectionToPage(request.headers, isLocal, config);
  if (!isPrivate(config)) return objection;
  if (!isLocal) return 'A node without auth serves loopback only, also behind a proxy, unless allowAnonymous is set';
  if (objection || host === undefined || isLocalName(host, config)) return objection;
  return `A node without auth does not answer to ${quote(host)}: use localhost, or add that to the option "origins"`;
}

/** Only browsers send an origin, and only they can be made to connect by somebody else's page. */
function objectionToPage(
  { origin, host }: RequestHead['headers'],
  isLocal: boolean,
  config: Config,
): string | undefined {
  if (origin === undefined || config.origins.includes(origin) || config.origins.includes('*')) return undefined;
  const page = URL.parse(origin);
  if (page && isLocal && isLoopback(page.hostname)) return undefined;
  // Any site can point its own name at 127.0.0.1, so on a private node a matching Host proves nothing.
  if (page && page.host === host && !isPrivate(config)) return undefined;
  return `Pages from ${quote(origin)} may not connect: add that origin to the option "origins"`;
}

/**
 * A proxy on this machine makes every client look local. So a forwarding header that names a remote client is believed
 * even from an untrusted proxy: it can only cause a refusal.
 */
function isFromThisMachine({ headers, localAddress }: RequestHead): boolean {
  // A Unix socket has no address, and is local too.
  if (localAddress !== undefined && !isLoopback(localAddress)) return false;
  const { forwarded, 'x-forwarded-for': hops, 'x-real-ip': client } = headers;
  return forwarded === undefined && areLoopback(hops) && areLoopback(client);
}

function areLoopback(list: string | string[] | undefined): boolean {
  return (
    list === undefined ||
    String(list)
      .split(',')
      .every((hop) => isLoopback(hop.trim()))
  );
}

/**
 * Whether `Host` is a loopback name or is listed in `origins`. Any other name belongs to a proxy, or to a site that
 * points it at 127.0.0.1 to read from the node as its own origin (DNS rebinding).
 */
function isLocalName(host: string, { origins }: Config): boolean {
  if (/^(?:localhost|127\.0\.0\.1):\d+$/.test(host)) return true;
  const name = URL.parse(`http://${host}`)?.hostname ?? '';
  return isLoopback(name) || origins.some((origin) => origin === '*' || URL.parse(origin)?.hostname === name);
}
