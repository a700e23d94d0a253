import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { afterTest } from './cleanup.js';

/** 'up' is towards the target and 'down' towards the client. */
const BOTH = ['up', 'down'];
const sides = (direction) => (direction ? [direction] : BOTH);

/** Starts a proxy to the loopback port of `target`, a URL or anything with a `url`. It is closed when the test ends. */
export async function startProxy(target) {
  const proxy = new FaultProxy(new URL(target.url ?? target));
  await proxy.listen();
  afterTest(() => proxy.close());
  return proxy;
}

/** A TCP proxy into which a test can inject faults. They apply to open and later connections, until `restore`. */
class FaultProxy {
  /** The target's URL with this proxy's port. */
  url;
  port;
  /** Bytes passed on so far. */
  bytes = { up: 0, down: 0 };
  /** What TLS adds to the bytes of each small write. */
  overhead;
  /** Connections passed on so far. */
  accepted = 0;

  #target;
  #server = createServer({ allowHalfOpen: true, noDelay: true }, (socket) => this.#accept(socket));
  #connections = new Set();
  #abandoned = new WeakSet();
  #faults = { up: {}, down: {} };
  #isRefusing = false;

  constructor(target) {
    this.#target = target;
    this.overhead = target.protocol === 'wss:' ? 22 : 0;
  }

  async listen() {
    await once(this.#server.listen(0, '127.0.0.1'), 'listening');
    this.port = this.#server.address().port;
    this.url = this.#target.href.replace(this.#target.host, `127.0.0.1:${this.port}`);
  }

  /** Drops every connection. New ones get through. */
  cut() {
    for (const connection of this.#connections) for (const side of BOTH) connection[side].destroy();
    this.#connections.clear();
  }

  /** Drops every connection, and each new one. */
  refuse() {
    this.#isRefusing = true;
    this.cut();
  }

  /** Stops reading in one direction, or both. Nothing is lost, and the sender's buffers fill. */
  stall(direction) {
    for (const side of sides(direction)) this.#faults[side].isStalled = true;
  }

  /**
   * Discards all traffic in one direction, or both, including a close. Call `cut` before `restore`, since the
   * connections have lost bytes.
   */
  silence(direction) {
    for (const side of sides(direction)) this.#faults[side].isSilent = true;
  }

  /** Makes the open connections silent for good, as a change of network does. New ones get through. */
  abandon() {
    for (const connection of this.#connections) for (const side of BOTH) this.#abandoned.add(connection[side]);
  }

  throttle(bytesPerSecond, direction) {
    for (const side of sides(direction)) this.#faults[side].bytesPerSecond = bytesPerSecond;
  }

  /** Sends bytes to each client, as if from the target. Call it while nothing else is on its way. */
  inject(bytes) {
    for (const { up: client } of this.#connections) client.write(bytes);
  }

  /** Ends every fault. */
  restore() {
    this.#isRefusing = false;
    this.#faults = { up: {}, down: {} };
    for (const connection of this.#connections) for (const side of BOTH) connection[side].emit('readable');
  }

  async close() {
    this.refuse();
    await new Promise((resolve) => this.#server.close(resolve));
  }

  #accept(near) {
    if (this.#isRefusing) return void near.destroy();
    this.accepted++;
    const far = connect({ host: '127.0.0.1', port: this.#target.port, allowHalfOpen: true, noDelay: true });
    // Each socket's key is the direction of the bytes that are read from it.
    this.#connections.add({ up: near, down: far });
    this.#relay('up', near, far);
    this.#relay('down', far, near);
  }

  #relay(side, source, sink) {
    let isWaiting = false;
    const resume = () => {
      isWaiting = false;
      pump();
    };
    const isSilent = () => this.#faults[side].isSilent || this.#abandoned.has(source);
    const pump = () => {
      const { isStalled, bytesPerSecond } = this.#faults[side];
      while (!isWaiting && !isStalled) {
        // A throttled connection forwards 10 ms' worth of bytes at a time.
        const maxBytes = bytesPerSecond ? Math.ceil(bytesPerSecond / 100) : Infinity;
        const chunk = source.read(Math.min(maxBytes, source.readableLength) || undefined);
        if (!chunk) return;
        if (isSilent()) continue;
        this.bytes[side] += chunk.length;
        const hasRoom = sink.write(chunk);
        isWaiting = !hasRoom || Boolean(bytesPerSecond);
        if (!hasRoom) sink.once('drain', resume);
        else if (bytesPerSecond) setTimeout(resume, (1000 * chunk.length) / bytesPerSecond).unref();
      }
    };
    source.on('readable', pump);
    source.on('end', () => isSilent() || sink.end());
    source.on('error', () => isSilent() || sink.destroy());
  }
}
