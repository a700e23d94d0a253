import { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { MessageReader, type Span } from '../../protocol/message-reader.ts';
import {
  NO_HANDLE,
  type Addon,
  type ConnectionHandle,
  type CoreSettings,
  type CoreStats,
  type Format,
  type Hub,
  type NativeHub,
  type SharedMemory,
} from './addon.ts';
import { CoreChannel, type ChannelListener } from './channel.ts';
import { loadAddon } from './choice.ts';
import { COMMAND_WORDS, Commands, STAGING_BYTES } from './commands.ts';
import { descriptorOf, takeUnread } from './descriptor.ts';
import { FAULTS, FLAWS } from './faults.ts';
import { HostedStream } from './hosted-stream.ts';
import { PortableHub } from './portable-hub.ts';
import { TlsStream } from './tls-stream.ts';

// Mirrors native/inbox.h.
const Notice = {
  Message: 0,
  Flawed: 1,
  Opaque: 2,
  Faulted: 3,
  PeerClosed: 4,
  Closed: 5,
  Drained: 6,
  HasOutput: 7,
  WantsInput: 8,
  Finished: 9,
  Receiving: 10,
  Metered: 11,
} as const;
const NOTICE_WORDS = 4;
/** The core writes to sockets between calls if too much output waits, so one call must not add too much. */
const MAX_FORWARDED_BYTES = 256 * 1024;

/**
 * The JavaScript side of the core. `open` turns a stream into a channel. In each loop turn the core reports what
 * has happened as notices in shared memory, which this class passes to the channels' listeners.
 */
export class Core {
  readonly commands: Commands;
  readonly #addon = loadAddon();
  readonly #hub: Hub;
  /** The same hub, if it can take over sockets. */
  readonly #nativeHub: NativeHub | undefined;
  readonly #notices: Int32Array;
  readonly #reader: MessageReader;
  readonly #channels = new Map<ConnectionHandle, CoreChannel>();
  readonly #onListenerError: (error: unknown) => void;
  /** While notices are handled: the word at which the current one starts, and the word after the last. */
  #noticeAt = 0;
  #noticesEnd = 0;
  #destruction: Promise<void> | undefined;

  /** A channel whose listener throws is aborted, and `onListenerError` gets the error. */
  constructor(settings: CoreSettings, onListenerError: (error: unknown) => void) {
    const onNotices = (count: number): void => this.#onNotices(count);
    let memory: SharedMemory;
    if (this.#addon) {
      memory = nativeMemory(this.#addon, settings);
      this.#hub = this.#nativeHub = new this.#addon.Hub(settings, memory, onNotices);
    } else {
      ({ memory } = this.#hub = new PortableHub(settings, onNotices));
    }
    this.commands = new Commands(this.#hub, memory);
    this.#notices = memory.notices;
    this.#reader = new MessageReader(memory.inbox);
    this.#onListenerError = onListenerError;
  }

  /**
   * Takes over `stream`, which must have finished its writes. Of a plain socket or a `TlsStream` the native core takes
   * the descriptor; any other stream is hosted. Returns nothing, having destroyed the stream, if the process can hold no
   * more connections or the core is destroyed. `windowBits` turns on permessage-deflate.
   */
  open(
    stream: Duplex,
    format: Format,
    listen: (channel: CoreChannel) => ChannelListener,
    windowBits?: number,
  ): CoreChannel | undefined {
    if (this.#destruction) {
      stream.destroy();
      return undefined;
    }
    const adopted = this.#adopt(stream, format);
    const isHosted = adopted === undefined;
    const handle = adopted ?? this.#hub.host(format);
    // Not `end()`, which would shut down the core's duplicate too.
    if (!isHosted || handle === NO_HANDLE) stream.destroy();
    if (handle === NO_HANDLE) return undefined;
    if (windowBits) this.#hub.compress(handle, windowBits);

    const hosted = isHosted ? new HostedStream(this.#hub, handle, stream) : undefined;
    const channel = new CoreChannel(handle, this.commands, listen, hosted);
    this.#channels.set(handle, channel);
    return channel;
  }

  /** Takes time in proportion to the connections. Not to be called after `destroy`. */
  stats(): CoreStats {
    return this.#hub.stats();
  }

  /** A connection's output that waits in the core or in the kernel. Not to be called after `destroy`. */
  unsentBytes(handle: ConnectionHandle): number {
    const own = this.#hub.unsentBytes(handle);
    const next = this.#channels.get(handle)?.stream?.destination;
    if (next instanceof CoreChannel) return own + this.unsentBytes(next.handle);
    // The portable core cannot ask the kernel, but Node holds output only while the kernel's queue is full.
    if (!this.#addon) return own + (next instanceof Socket ? next.writableLength : 0);
    const descriptor = descriptorOf(next instanceof TlsStream ? next.socket : next);
    return descriptor === undefined ? own : own + this.#addon.unsentBytesOf(descriptor);
  }

  /**
   * Sets the flow control of a connection's conflatable messages, whose position is the count of their bytes that were
   * sent, modulo 2^32. `onMetered` is called once they are `noticeBytes` past its last call, and whenever the window is
   * full. From `windowBytes` past `echoedPosition` on, all output queues. A window of 0 has them skipped instead.
   */
  meter(handle: ConnectionHandle, noticeBytes: number, windowBytes: number, echoedPosition: number): void {
    this.commands.meter(handle, noticeBytes, windowBytes, echoedPosition);
  }

  /** The names that a connection has skipped up to now, which `onDrained` will then not be given. */
  takeSkipped(handle: ConnectionHandle): string[] {
    this.commands.apply();
    return this.#hub.takeSkipped(handle, true);
  }

  /** Sends messages that overtake any output that waits for the connection's window. */
  sendAhead(handle: ConnectionHandle, messages: Span): void {
    this.commands.sendAhead(handle, messages);
  }

  /** Whether `message` comes straight from the inbox, where its connection has at least `count` more notices. */
  isFollowedBy(message: MessageReader, count: number): boolean {
    const later = this.#noticeAt + count * NOTICE_WORDS;
    const notices = this.#notices;
    return message === this.#reader && later < this.#noticesEnd && notices[later + 1] === notices[this.#noticeAt + 1];
  }

  /**
   * Publishes the plain events that follow the current message in the inbox, as far as they come from the same connection
   * and have a route cached for `access`. The channel's listener does not get them. Returns what they amount to.
   */
  forward(access: number): { count: number; bytes: number } {
    const notices = this.#notices;
    const first = this.#noticeAt / NOTICE_WORDS + 1;
    this.commands.apply();
    const count = this.#hub.forward(first, this.#noticesEnd / NOTICE_WORDS, notices[this.#noticeAt + 1]!, access);
    let bytes = 0;
    // 32-bit arithmetic needs no overflow checks, and this loop is nearly all that counting costs an event.
    const end = (first + count) * NOTICE_WORDS;
    for (let at = first * NOTICE_WORDS + 3; at < end; at = (at + NOTICE_WORDS) | 0) bytes = (bytes + notices[at]!) | 0;
    this.#noticeAt += count * NOTICE_WORDS;
    return { count, bytes };
  }

  /** Like `forward`, for the messages after the current one of `batch`, whose `next` then skips those published. */
  forwardBatch(batch: MessageReader, access: number): number {
    this.commands.apply();
    const bytes = this.#hub.forwardBatch(batch.bytes.subarray(batch.end, batch.end + MAX_FORWARDED_BYTES), access);
    batch.end += bytes;
    return bytes;
  }

  /** Cuts off every channel that is left. */
  destroy(): Promise<void> {
    return (this.#destruction ??= this.#destroy());
  }

  /** Returns nothing if the stream has to be hosted. */
  #adopt(stream: Duplex, format: Format): ConnectionHandle | undefined {
    const hub = this.#nativeHub;
    if (!hub) return undefined;
    if (stream instanceof TlsStream) return stream.handOver(hub, format);
    const descriptor = 'encrypted' in stream ? undefined : descriptorOf(stream);
    return descriptor === undefined ? undefined : hub.adopt(descriptor, takeUnread(stream), format);
  }

  async #destroy(): Promise<void> {
    // This may be running as a microtask inside the core's call into JavaScript, which must return first.
    await new Promise(setImmediate);
    this.commands.detach();
    for (const channel of this.#channels.values()) {
      try {
        channel.dispose();
      } catch (error) {
        this.#onListenerError(error);
      }
    }
    this.#channels.clear();
    this.#hub.destroy();
  }

  #onNotices(count: number): void {
    const notices = this.#notices;
    let channel: CoreChannel | undefined;
    this.#noticesEnd = count * NOTICE_WORDS;
    for (this.#noticeAt = 0; this.#noticeAt < this.#noticesEnd; this.#noticeAt += NOTICE_WORDS) {
      const at = this.#noticeAt;
      const handle = notices[at + 1]!;
      if (channel?.handle !== handle) channel = this.#channels.get(handle);
      if (!channel) continue;
      const kind = notices[at]! & 0xff;
      const detail = notices[at]! >> 8;
      try {
        if (kind === Notice.Message) channel.listener.onMessage?.(this.#reader.moveTo(notices[at + 2]!, detail));
        else this.#onRareNotice(channel, kind, detail, notices[at + 2]!, notices[at + 3]!);
      } catch (error) {
        channel.abort();
        this.#onListenerError(error);
      }
    }
  }

  #onRareNotice(channel: CoreChannel, kind: number, detail: number, offset: number, size: number): void {
    const { listener, stream } = channel;
    switch (kind) {
      case Notice.Flawed:
        return listener.onFlawedMessage?.(this.#reader.moveTo(offset), FLAWS[detail & 0xff]!, detail > 0xff);
      case Notice.Opaque:
        return listener.onOpaqueMessage?.(this.#reader.bytes.subarray(offset, offset + size), detail === 1);
      case Notice.Faulted:
        return listener.onFault(FAULTS[detail]!);
      case Notice.PeerClosed:
        return listener.onPeerClose(detail === 0 ? undefined : detail);
      case Notice.Closed:
        this.#channels.delete(channel.handle);
        return channel.dispose();
      case Notice.Drained:
        // Runs the pending publishes first, so that any which this connection skips are in the list taken next.
        this.commands.apply();
        return listener.onDrained(this.#hub.takeSkipped(channel.handle, false));
      case Notice.HasOutput:
        return stream?.onOutput();
      case Notice.WantsInput:
        return stream?.onInputUsed();
      case Notice.Finished:
        return stream?.onFinished();
      case Notice.Receiving:
        return listener.onReceiving?.();
      case Notice.Metered:
        return listener.onMetered?.(size, detail === 1);
    }
  }
}

function nativeMemory({ Hub }: Addon, settings: CoreSettings): SharedMemory {
  const size = Hub.inboxSize(Math.max(settings.batchBytes, settings.messageBytes));
  const data = new Uint8Array(size.bytes + STAGING_BYTES);
  const commands = new Int32Array(COMMAND_WORDS);
  return { inbox: data, notices: new Int32Array(size.words), commands, data, stagedBytes: 0 };
}
