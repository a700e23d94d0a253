import { setTimeout as sleep } from 'node:timers/promises';
import { openClient, type Client } from '../client/client.ts';
import { websocketDialer } from '../client/websocket-dialer.ts';
import { MillraceError, type ErrorCode } from '../protocol/errors.ts';
import type { Dialer } from '../session/socket.ts';
import type { Meter } from './meter.ts';

/** How many connections are opened at a time. */
const CONNECT_BATCH = 100;
/** How often connections that have not opened yet are checked for an error. */
const POLL_MS = 1000;
/** The node counts as lost when no connection has been open for this long. */
const OUTAGE_MS = 5000;
/** Errors that an overloaded node causes. They are counted as results of the run. Any other error ends the run. */
const OVERLOAD_ERRORS: readonly ErrorCode[] = ['SLOW_READER', 'OUTCOME_UNKNOWN', 'TIMEOUT', 'UNAVAILABLE'];

/** A run's connections to the node under test, whose traffic and errors go to its meter. */
export class Target {
  readonly clients: Client[] = [];
  readonly #dialer: Dialer;
  readonly #token: string | undefined;
  readonly #meter: Meter;
  readonly #onFailure: (error: unknown) => void;
  readonly #connected = new Set<Client>();
  #outage: NodeJS.Timeout | undefined;

  constructor(url: string, token: string | undefined, meter: Meter, onFailure: (error: unknown) => void) {
    this.#dialer = metered(websocketDialer(url), meter);
    this.#token = token;
    this.#meter = meter;
    this.#onFailure = onFailure;
  }

  /** Whether any connection is open. */
  get isReachable(): boolean {
    return this.#connected.size > 0;
  }

  async connect(count: number, signal: AbortSignal): Promise<void> {
    while (this.clients.length < count) {
      signal.throwIfAborted();
      const opening = Array.from({ length: Math.min(CONNECT_BATCH, count - this.clients.length) }, () => this.#open());
      this.clients.push(...opening);
      const ready = Promise.all(opening.map((client) => client.ready));
      // A client tries for ever, and a run must not.
      while (!(await Promise.race([ready, sleep(POLL_MS, false, { signal })]))) {
        const error = opening.find((client) => client.error)?.error;
        if (error) throw error;
      }
    }
  }

  /** Resolves when the node has handled all that was sent, or has lost it. */
  async flush(): Promise<void> {
    await Promise.allSettled(this.clients.map((client) => client.flush()));
  }

  async close(): Promise<void> {
    await Promise.all(this.clients.map((client) => client.close()));
  }

  #open(): Client {
    const client = openClient(this.#dialer, { token: this.#token });
    client.on('error', (error) => {
      if (!(error instanceof MillraceError && OVERLOAD_ERRORS.includes(error.code))) this.#onFailure(error);
      else if (error !== client.error) this.#meter.counts.errors++;
    });
    client.on('status', (status) => {
      this.#trackOutage(client);
      if (status === 'reconnecting') this.#meter.counts.errors++;
      else if (status === 'closed') this.#onFailure(client.error);
    });
    return client;
  }

  #trackOutage(client: Client): void {
    if (client.status === 'open') this.#connected.add(client);
    else this.#connected.delete(client);
    clearTimeout(this.#outage);
    if (this.isReachable || client.status !== 'reconnecting') return;
    this.#outage = setTimeout(() => {
      const why = client.error ? `: ${client.error.message}` : '';
      this.#onFailure(new Error(`The node under test has been out of reach for ${OUTAGE_MS / 1000} s${why}`));
    }, OUTAGE_MS);
  }
}

/** Counts the bytes of WebSocket messages in both directions. */
function metered(dialer: Dialer, meter: Meter): Dialer {
  return {
    addresses: dialer.addresses,
    dial(address, listener) {
      const connection = dialer.dial(address, {
        onOpen: () => listener.onOpen(),
        onClose: (why) => listener.onClose(why),
        onBatch(batch) {
          meter.counts.bytes += batch.length;
          listener.onBatch(batch);
        },
      });
      return {
        get unsentBytes() {
          return connection.unsentBytes;
        },
        send(batch) {
          meter.counts.bytes += batch.length;
          connection.send(batch);
        },
        close: () => connection.close(),
        abort: () => connection.abort(),
      };
    },
  };
}
