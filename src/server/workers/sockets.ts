import { once } from 'node:events';
import { connect, createServer, type AddressInfo, type Socket } from 'node:net';

const LOOPBACK = '127.0.0.1';
const CONNECT_MS = 5000;

/**
 * Two sockets that are connected to each other, and have read nothing, so that each can be sent to a worker. They use
 * TCP, the only kind that Windows can send. The port closes at once, and any other program that reaches it is dropped.
 */
export async function socketPair(): Promise<[Socket, Socket]> {
  const signal = AbortSignal.timeout(CONNECT_MS);
  const listener = createServer({ pauseOnConnect: true, noDelay: true });
  const accepted = new Set<Socket>();
  let near: Socket | undefined;
  listener.on('connection', (socket) => accepted.add(socket));
  try {
    await once(listener.listen(0, LOOPBACK), 'listening');
    near = connect({ host: LOOPBACK, port: (listener.address() as AddressInfo).port, noDelay: true }).pause();
    await once(near, 'connect', { signal });
    const { localAddress, localPort } = near;
    for (;;) {
      const far = [...accepted].find((each) => each.remoteAddress === localAddress && each.remotePort === localPort);
      if (far && accepted.delete(far)) return [near, far];
      await once(listener, 'connection', { signal });
    }
  } catch (error) {
    near?.destroy();
    throw error;
  } finally {
    listener.close();
    for (const stranger of accepted) stranger.destroy();
  }
}

/** A port that is free on `host`, or 0 if that cannot be listened on, which the worker then finds and explains. */
export async function freePort(host: string): Promise<number> {
  const listener = createServer((socket) => socket.destroy());
  try {
    await once(listener.listen(0, host), 'listening');
    return (listener.address() as AddressInfo).port;
  } catch {
    return 0;
  } finally {
    listener.close();
  }
}
