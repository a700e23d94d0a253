import type { MessageReader, Span } from '../../protocol/message-reader.ts';
import { Opcode, type ConnectionHandle } from './addon.ts';
import { Control, type Commands } from './commands.ts';
import type { Fault, Flaw } from './faults.ts';
import type { HostedStream } from './hosted-stream.ts';

/** How long a peer has to read what is left and hang up, before it is cut off. */
const LINGER_MS = 5000;
const NOTHING = new Uint8Array();

/** Receives what happens on a channel. Messages are valid until the method returns. */
export interface ChannelListener {
  onMessage?(message: MessageReader): void;
  /** A message that failed validation. Only its first field may be read, and only if `isFirstFieldValid`. */
  onFlawedMessage?(message: MessageReader, flaw: Flaw, isFirstFieldValid: boolean): void;
  /** Replaces `onMessage` and `onFlawedMessage` for `Format.Opaque`. */
  onOpaqueMessage?(payload: Uint8Array, isText: boolean): void;
  /** The peer is sending, although no whole message has come. */
  onReceiving?(): void;
  /** After `onFault` or `onPeerClose` no message follows, and the listener must call `close`. */
  onFault(fault: Fault): void;
  onPeerClose(status: number | undefined): void;
  /**
   * All queued output has been written. `skipped` names the conflatable messages that were left out since the last
   * time.
   */
  onDrained(skipped: string[]): void;
  /** See `Core.meter`. `isQueuing` says that output waits for the window. */
  onMetered?(position: number, isQueuing: boolean): void;
  /** Always the last call. */
  onClosed(): void;
}

/** The sending side of a connection. Everything sent or published to it arrives in the order of the calls. */
export interface Channel {
  /** Identifies the connection in the core, as when it joins an audience. */
  readonly handle: ConnectionHandle;
  /** False if `pause` does not slow the peer down, so that its input piles up in the core. */
  readonly canPause: boolean;
  send(messages: Span): void;
  /** Stops reading, which slows the peer down. What was read already still arrives. */
  pause(): void;
  resume(): void;
  notifyWhenDrained(): void;
  /** Lets the peer fall behind by a quarter of `limits.bufferedBytes`, if that is more than `limits.unsentBytes`. */
  raiseBacklogLimit?(): void;
  /** Sends what is queued, then `lastMessage`, then a close frame with `status` and `reason` (ASCII, and short). */
  close(status: number, reason?: string, lastMessage?: Uint8Array): void;
  abort(): void;
}

/** One connection of the core. */
export class CoreChannel implements Channel {
  readonly handle: ConnectionHandle;
  readonly listener: ChannelListener;
  readonly stream: HostedStream | undefined;
  readonly #commands: Commands;
  #linger: NodeJS.Timeout | undefined;

  constructor(
    handle: ConnectionHandle,
    commands: Commands,
    listen: (channel: CoreChannel) => ChannelListener,
    stream?: HostedStream,
  ) {
    this.handle = handle;
    this.#commands = commands;
    this.stream = stream;
    this.listener = listen(this);
  }

  get canPause(): boolean {
    return this.stream?.canPause ?? true;
  }

  send(messages: Span): void {
    this.#commands.send(this.handle, messages);
  }

  /** Sends one WebSocket message of its own, for `Format.Opaque`. */
  sendOpaque(payload: Uint8Array, isText: boolean): void {
    this.#commands.sendFrame(
      this.handle,
      { bytes: payload, start: 0, end: payload.length },
      isText ? Opcode.Text : Opcode.Binary,
    );
  }

  /** Sends each line as a text message, for `Format.Opaque`. */
  sendLines(lines: Span): void {
    this.#commands.sendLines(this.handle, lines);
  }

  /** The listener gets the pong as `onReceiving`. */
  ping(): void {
    this.#commands.sendFrame(this.handle, { bytes: NOTHING, start: 0, end: 0 }, Opcode.Ping);
  }

  pause(): void {
    this.#commands.control(this.handle, Control.Pause);
  }

  resume(): void {
    this.#commands.control(this.handle, Control.Resume);
  }

  notifyWhenDrained(): void {
    this.#commands.control(this.handle, Control.NotifyWhenDrained);
  }

  raiseBacklogLimit(): void {
    this.#commands.control(this.handle, Control.Widen);
  }

  close(status: number, reason = '', lastMessage: Uint8Array = NOTHING): void {
    this.#commands.close(this.handle, lastMessage, Buffer.from([status >> 8, status & 0xff, ...Buffer.from(reason)]));
    this.#linger ??= setTimeout(() => this.abort(), LINGER_MS).unref();
  }

  abort(): void {
    this.#commands.control(this.handle, Control.Abort);
  }

  /** Called by `Core` when the connection is gone. */
  dispose(): void {
    clearTimeout(this.#linger);
    this.stream?.destroy();
    this.listener.onClosed();
  }
}
