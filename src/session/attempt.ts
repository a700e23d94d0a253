import {
  decodeBye,
  decodeMarker,
  decodeWelcome,
  encodeEcho,
  encodeHeartbeat,
  MessageType,
} from '../protocol/codec.generated.ts';
import { messageOf, type ErrorCode } from '../protocol/errors.ts';
import { MessageReader } from '../protocol/message-reader.ts';
import { MessageWriter } from '../protocol/message-writer.ts';
import type { Welcome } from '../protocol/session.ts';
import type { ClientSocket, Dialer, SocketListener } from './socket.ts';
import { inBackground, type Timer } from './timers.ts';

/** How long a clean close waits for the node to close its side. */
const CLOSE_MS = 1000;

const HEARTBEAT = encodeHeartbeat(new MessageWriter()).end().take();

/**
 * One connection to one node, from dialling to its end. It sends `Hello`, answers heartbeats and detects a silent node.
 * Every failure ends in one call of the listener's `onEnd`.
 */
export class ConnectionAttempt implements SocketListener {
  /** The offline store wraps it, to hold batches back until their writes are stored. */
  socket: ClientSocket | undefined;

  #listener: AttemptListener | undefined;
  /** The deadline for connecting, and afterwards the check for silence. */
  #timer: Timer;
  #onClosed: (() => void) | undefined;
  /** The node's heartbeat interval, or 0 until `Welcome` has arrived. */
  #heartbeatMs = 0;
  #heartbeatSentAt = 0;
  #silentChecks = 0;

  /** The attempt fails unless `watchSilence` is called within `connectMs`. */
  constructor(dialer: Dialer, address: string, connectMs: number, listener: AttemptListener) {
    this.#listener = listener;
    this.#timer = setTimeout(() => this.fail('TIMEOUT', `no answer within ${connectMs} ms`), connectMs);
    try {
      this.socket = dialer.dial(address, this);
    } catch (error) {
      // Browsers throw if an https: page dials a ws: URL.
      queueMicrotask(() => this.onClose(messageOf(error)));
    }
  }

  onOpen(): void {
    this.#listener
      ?.greeting()
      .then((batch) => this.#send(batch))
      .catch((error: unknown) => this.onClose(messageOf(error)));
  }

  onBatch(batch: Uint8Array): void {
    this.#silentChecks = 0;
    const message = new MessageReader(batch);
    while (this.#listener && message.next()) {
      const { type } = message;
      if (type <= MessageType.Bye || (type >= MessageType.Marker && type <= MessageType.End)) {
        this.#onConnectionMessage(this.#listener, message);
      } else this.#listener.onMessage(message);
    }
    // On a slow network the node's heartbeat may be stuck behind other data. Send one unasked, or the node would time
    // this peer out.
    if (this.#heartbeatMs > 0 && performance.now() - this.#heartbeatSentAt > 1.5 * this.#heartbeatMs)
      this.#sendHeartbeat();
  }

  onClose(reason: string): void {
    this.#onClosed?.();
    this.fail('UNAVAILABLE', reason);
  }

  /**
   * Fails the attempt once nothing has arrived for `periods` whole periods. It counts timer ticks and not time, so that
   * after a sleep, or in a throttled browser tab, the data that has arrived meanwhile is read before the next check.
   */
  watchSilence(periodMs: number, periods: number, reason: string): void {
    let bytesRead: number | undefined;
    const check = (): void => {
      if (this.socket!.bytesRead !== bytesRead) this.#silentChecks = 0;
      bytesRead = this.socket!.bytesRead;
      if (++this.#silentChecks > periods) this.fail('TIMEOUT', reason);
    };
    this.#silentChecks = 0;
    clearTimeout(this.#timer);
    this.#timer = inBackground(setInterval(check, periodMs));
  }

  fail(code: ErrorCode, message: string): void {
    this.#end({ code, message });
  }

  /** Closes cleanly if the node has welcomed this peer. Resolves when the socket is gone. */
  async close(): Promise<void> {
    this.#listener = undefined;
    clearTimeout(this.#timer);
    if (this.#heartbeatMs > 0) {
      await new Promise<void>((resolve) => {
        this.#onClosed = resolve;
        this.#timer = setTimeout(resolve, CLOSE_MS);
        this.socket?.close();
      });
      clearTimeout(this.#timer);
    }
    this.socket?.abort();
  }

  #onConnectionMessage(listener: AttemptListener, message: MessageReader): void {
    if (message.type === MessageType.Welcome) {
      const { welcome } = decodeWelcome(message);
      this.#heartbeatMs = welcome.heartbeatMs;
      this.#heartbeatSentAt = performance.now();
      listener.onWelcome(welcome);
    } else if (message.type === MessageType.Heartbeat) {
      this.#sendHeartbeat();
      listener.onHeartbeat();
    } else if (message.type === MessageType.Bye) {
      this.#end(decodeBye(message).bye);
    } else if (message.type === MessageType.Marker) {
      const { time, isFollowed } = decodeMarker(message);
      this.#send(encodeEcho(new MessageWriter(), time).end().take());
      listener.onMarker(time, isFollowed);
    } else if (message.type === MessageType.Begin) {
      listener.onGroupBegin();
    } else if (message.type === MessageType.End) {
      listener.onGroupEnd();
    }
  }

  #sendHeartbeat(): void {
    this.#heartbeatSentAt = performance.now();
    this.#send(HEARTBEAT);
  }

  #send(batch: Uint8Array<ArrayBuffer>): void {
    if (this.#listener) this.socket?.send(batch);
  }

  #end(disconnection: Disconnection): void {
    const listener = this.#listener;
    if (!listener) return;
    this.#listener = undefined;
    clearTimeout(this.#timer);
    this.socket?.abort();
    listener.onEnd(disconnection);
  }
}

/** Why a connection failed or ended. */
export interface Disconnection {
  readonly code: ErrorCode;
  readonly message: string;
  /** Set if the node gave the reason in a `Bye`: whether connecting again can help. */
  readonly reconnect?: boolean;
}

export interface AttemptListener {
  /** The first batch to send, which starts with `Hello`. */
  greeting(): Promise<Uint8Array<ArrayBuffer>>;
  onWelcome(welcome: Welcome): void;
  onMessage(message: MessageReader): void;
  onHeartbeat(): void;
  onMarker(time: number, isFollowed: boolean): void;
  onGroupBegin(): void;
  onGroupEnd(): void;
  /** The last call that the listener gets. It is not made if `close` was called first. */
  onEnd(disconnection: Disconnection): void;
}
