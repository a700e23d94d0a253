import type { Duplex } from 'node:stream';
import { decodeFlush, decodeRelease, encodeHeartbeat, MessageType } from '../../protocol/codec.generated.ts';
import type { Config } from '../config/config.ts';
import type { Format } from '../core/addon.ts';
import type { Channel } from '../core/channel.ts';
import type { Core } from '../core/core.ts';
import { openJsonChannel } from '../json/json-channel.ts';
import type { Log } from '../support/log.ts';
import { whileTurnLasts, type Work } from '../support/slices.ts';
import { ThrottledLog } from '../support/throttled-log.ts';
import { waitAtMost } from '../support/timers.ts';
import type { Wait } from '../support/wait.ts';
import { compose, Connection, type ConnectionObserver, type ConnectionSource } from './connection.ts';
import type { Dispatcher } from './dispatcher.ts';
import { Receiver } from './receiver.ts';

/** How long a shutdown waits for peers to read their last messages and hang up. */
const CLOSE_WAIT_MS = 1000;
const NO_DESCRIPTOR_WARNING = 'Dropped a connection: the process has no file descriptor left (ulimit -n)';

/** All connections of a node: accepts them, sends their heartbeats, and closes them at shutdown. */
export class Connections {
  /** The detector is first, so that the other observers see a replaced connection end before they see the new login. */
  readonly observers: ConnectionObserver[] = [
    new ReconnectDetector((earlier) => this.#receivers.get(earlier)?.onReplaced()),
    { onEnd: ({ releasing }) => this.#awaitRelease(releasing) },
  ];
  readonly #core: Core;
  readonly #dispatcher: Dispatcher;
  readonly #config: Config;
  readonly #log: Log;
  readonly #warnings: ThrottledLog;
  readonly #receivers = new Map<Connection, Receiver>();
  readonly #releases = new Set<Promise<void>>();
  readonly #heartbeat: NodeJS.Timeout;
  #onEmpty: (() => void) | undefined;

  constructor(core: Core, dispatcher: Dispatcher, config: Config, log: Log) {
    this.#core = core;
    this.#dispatcher = dispatcher;
    this.#config = config;
    this.#log = log;
    this.#warnings = new ThrottledLog(log, 'warn');
    this.#heartbeat = setInterval(
      () => void whileTurnLasts(this.#receivers.size, this.#sendHeartbeats()),
      config.heartbeatMs,
    ).unref();

    // Any message resets the silence counter, so the answer to a heartbeat needs no handling.
    dispatcher.on(MessageType.Heartbeat, () => {});
    dispatcher.on(MessageType.Flush, (connection, message) => connection.flush(decodeFlush(message).id));
    dispatcher.on(MessageType.Release, (connection, message) =>
      connection.releaseForMessage(decodeRelease(message).id, 'left'),
    );
  }

  *[Symbol.iterator](): Iterator<Connection> {
    for (const connection of this.#receivers.keys()) if (connection.isOpen) yield connection;
  }

  /** Returns nothing if the stream had to be dropped. */
  accept(stream: Duplex, format: Format, source: ConnectionSource, windowBits?: number): Connection | undefined {
    let receiver: Receiver | undefined;
    const listen = (channel: Channel): Receiver => (receiver = this.#createReceiver(channel, source));
    if (!this.#core.open(stream, format, listen, windowBits)) this.#warnings.write({}, NO_DESCRIPTOR_WARNING);
    return receiver?.connection;
  }

  /** Accepts a WebSocket with the subprotocol millrace.json. */
  acceptJson(stream: Duplex, source: ConnectionSource, windowBits?: number): void {
    const listen = (channel: Channel): Receiver => this.#createReceiver(channel, source);
    if (!openJsonChannel(this.#core, stream, this.#config.limits, listen, windowBits))
      this.#warnings.write({}, NO_DESCRIPTOR_WARNING);
  }

  /** Closes all connections, and waits briefly for their peers to hang up. */
  async close(): Promise<void> {
    for (const connection of this) connection.close('shutdown');
    clearInterval(this.#heartbeat);
    if (this.#receivers.size > 0) await waitAtMost(CLOSE_WAIT_MS, (done) => (this.#onEmpty = done));
    await Promise.all(this.#releases);
  }

  #createReceiver(channel: Channel, source: ConnectionSource): Receiver {
    const connection = new Connection(channel, source, this.#config.limits, this.#log, this.observers);
    connection.expectLogin();
    const receiver = new Receiver(channel, connection, this.#dispatcher, this.#remove);
    this.#receivers.set(connection, receiver);
    for (const observer of this.observers) observer.onOpen?.(connection);
    return receiver;
  }

  /** A shutdown must not close the adapters under a connection that still has registrations with them. */
  #awaitRelease(releasing: Wait): void {
    if (!releasing) return;
    this.#releases.add(releasing);
    void releasing.then(() => this.#releases.delete(releasing));
  }

  readonly #remove = (receiver: Receiver): void => {
    this.#receivers.delete(receiver.connection);
    if (this.#receivers.size === 0) this.#onEmpty?.();
  };

  *#sendHeartbeats(): Work<void> {
    for (const receiver of Array.from(this.#receivers.values())) {
      if (!receiver.connection.isLoggedIn) continue;
      receiver.onHeartbeatTick();
      receiver.connection.send(encodeHeartbeat(compose()));
      yield;
    }
  }
}

/**
 * Notices a client that logs in while its last connection still seems open, as after a change of network. Until its
 * heartbeat timed out, the old connection would still be given calls and names to provide for over a minute.
 */
class ReconnectDetector implements ConnectionObserver {
  /** Each client's latest connection, by client id. */
  readonly #latest = new Map<string, Connection>();
  readonly #onReplaced: (earlier: Connection) => void;

  constructor(onReplaced: (earlier: Connection) => void) {
    this.#onReplaced = onReplaced;
  }

  onLogin(connection: Connection): void {
    const earlier = this.#latest.get(connection.clientId);
    this.#latest.set(connection.clientId, connection);
    // An old connection without registrations does no harm, and is left to time out.
    if (earlier?.user.id === connection.user.id && earlier.registrations.size > 0) this.#onReplaced(earlier);
  }

  onEnd(connection: Connection): void {
    if (this.#latest.get(connection.clientId) === connection) this.#latest.delete(connection.clientId);
  }
}
