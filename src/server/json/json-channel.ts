// A millrace.json connection is two connections of the core. The socket is an opaque one, whose incoming text is
// translated here. The other is a hosted connection, which joins audiences and gathers batches like any client, and
// whose output `JsonOutput` writes to the socket as text. So features, limits and backpressure know nothing of JSON.

import { Duplex } from 'node:stream';
import { MessageType } from '../../protocol/codec.generated.ts';
import { MessageReader, type Span } from '../../protocol/message-reader.ts';
import type { Limits } from '../config/limits.ts';
import { Format, type ConnectionHandle } from '../core/addon.ts';
import type { Channel, ChannelListener, CoreChannel } from '../core/channel.ts';
import type { Core } from '../core/core.ts';
import { inSlices, SLICE_BYTES, whileTurnLasts } from '../support/slices.ts';
import { readLongMessage, readMessage, textOf, writeLine, type UnreadableMessage } from './json-messages.ts';
import { sharedByOwner, SharedText, takeRun } from './shared-text.ts';

const WRITE_BYTES = 96 * 1024;
/** How much text a socket is given before it has to report a drain, which costs about as much as a small write. */
const UNDRAINED_BYTES = 2048;
const LINE_FEED = 0x0a;

const sharedLinesOf = sharedByOwner((limits) => new SharedText(writeLine, limits));

/** The size of the long texts that wait to be parsed, on all connections. */
let unparsedBytes = 0;

/** A channel's listener that also gets the outcomes of translating text. */
export interface JsonListener extends Required<Omit<ChannelListener, 'onOpaqueMessage'>> {
  /** A text of `bytes` bytes could not be translated. `type` and `id` are 0 if they are not known. */
  onUnreadableMessage(type: number, id: number, error: unknown, bytes: number): void;
  /** The next message is a long text of `bytes` bytes. It counts as received, and all later ones wait for `read`. */
  onLongMessage(read: Promise<MessageReader | UnreadableMessage>, bytes: number): void;
  /** The last message was this many bytes longer as text than in binary form. */
  onOverhead(bytes: number): void;
}

/** As `Core.open`, for a stream of WebSocket frames that hold JSON. Returns false if the core could not open it. */
export function openJsonChannel(
  core: Core,
  stream: Duplex,
  limits: Limits,
  listen: (channel: Channel) => JsonListener,
  windowBits?: number,
): boolean {
  const output = new JsonOutput(sharedLinesOf(core, limits), limits);
  const hosted = core.open(output, Format.Bare, (opened) => listen(new JsonChannel(opened, output)));
  if (hosted) {
    const translator = translatorFor(hosted.listener as JsonListener, output, limits);
    output.socket = core.open(stream, Format.Opaque, () => translator, windowBits);
  }
  if (output.socket) return true;
  stream.destroy();
  output.destroy();
  return false;
}

/** Listens to the socket. `onDrained` and `onClosed` reach `listener` from the hosted connection instead. */
function translatorFor(listener: JsonListener, output: JsonOutput, limits: Limits): ChannelListener {
  const isOpen = (): boolean => !output.closeArguments && !output.destroyed;
  return {
    onOpaqueMessage(payload, isText) {
      if (!isOpen()) return;
      if (payload.length > SLICE_BYTES) {
        if (unparsedBytes > limits.bufferedBytes) return listener.onFault('overBudget');
        return listener.onLongMessage(parseInSlices(Buffer.from(payload), isText, limits), payload.length);
      }
      const read = readMessage(Buffer.from(payload.buffer, payload.byteOffset, payload.length), isText, limits);
      if ('error' in read) return listener.onUnreadableMessage(read.type, read.id, read.error, payload.length);
      listener.onMessage(read);
      listener.onOverhead(Math.max(0, payload.length - read.end));
    },
    onFault(fault) {
      if (fault === 'slowReader' || fault === 'overBudget') output.onSocketCutOff();
      if (isOpen()) listener.onFault(fault);
    },
    onPeerClose(status) {
      if (isOpen()) listener.onPeerClose(status);
    },
    onReceiving: () => listener.onReceiving(),
    onDrained: () => output.onSocketDrained(),
    onClosed: () => void output.destroy(),
  };
}

async function parseInSlices(
  text: Buffer,
  isText: boolean,
  limits: Limits,
): Promise<MessageReader | UnreadableMessage> {
  unparsedBytes += text.length;
  try {
    return await inSlices(text.length, readLongMessage(text, isText, limits));
  } finally {
    unparsedBytes -= text.length;
  }
}

/** The channel that a `Connection` sees: it sends through the hosted connection, and pauses the socket. */
class JsonChannel implements Channel {
  readonly handle: ConnectionHandle;
  readonly #hosted: Channel;
  readonly #output: JsonOutput;

  constructor(hosted: Channel, output: JsonOutput) {
    this.handle = hosted.handle;
    this.#hosted = hosted;
    this.#output = output;
  }

  get canPause(): boolean {
    return this.#output.socket?.canPause ?? true;
  }

  send(messages: Span): void {
    this.#hosted.send(messages);
  }

  pause(): void {
    this.#output.socket?.pause();
  }

  resume(): void {
    this.#output.socket?.resume();
  }

  notifyWhenDrained(): void {
    this.#hosted.notifyWhenDrained();
  }

  close(status: number, reason?: string, lastMessage?: Uint8Array): void {
    const text = lastMessage && Buffer.from(textOf(new MessageReader(lastMessage).moveTo(0)));
    this.#output.closeArguments ??= [status, reason, text];
    this.#hosted.close(status);
  }

  abort(): void {
    this.#hosted.abort();
  }
}

/**
 * Sends binary batches to the socket as text. The socket gets the next slice only when it has written the last, so a
 * slow reader's backlog builds up in the hosted connection, where it is conflated and limited like any other.
 */
class JsonOutput extends Duplex {
  socket: CoreChannel | undefined;
  /** The arguments of the socket's `close`, which follows the last batch. */
  closeArguments: Parameters<CoreChannel['close']> | undefined;
  readonly #lines: SharedText;
  readonly #sliceBytes: number;
  #onSocketDrained: (() => void) | undefined;
  #undrainedBytes = 0;
  #isSocketCutOff = false;

  constructor(lines: SharedText, { unsentBytes }: Limits) {
    super({ writableHighWaterMark: UNDRAINED_BYTES });
    this.#lines = lines;
    this.#sliceBytes = Math.min(WRITE_BYTES, Math.floor(unsentBytes / 4));
  }

  get destination(): CoreChannel | undefined {
    return this.socket;
  }

  onSocketDrained(): void {
    const next = this.#onSocketDrained;
    this.#onSocketDrained = undefined;
    next?.();
  }

  /**
   * The core has cut the socket off as a slow reader: it takes only the closing message, and will not report a drain.
   */
  onSocketCutOff(): void {
    this.#isSocketCutOff = true;
    this.onSocketDrained();
  }

  override _read(): void {}

  override _write(batch: Buffer, _encoding: unknown, done: (error?: Error) => void): void {
    this.#sendNextRun(new MessageReader(batch), done);
  }

  override _final(done: () => void): void {
    if (this.closeArguments) this.socket?.close(...this.closeArguments);
    done();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    this.socket?.abort();
    done(error);
  }

  #sendNextRun(message: MessageReader, done: (error?: Error) => void): void {
    if (this.#isSocketCutOff || this.destroyed || !message.next()) return done();
    // WebSocket libraries answer a ping by themselves, which spares a client, or a person, answering heartbeats.
    if (message.type === MessageType.Heartbeat) this.socket?.ping();
    const run = takeRun(message, (type) => type !== MessageType.Heartbeat);
    const bytes = run.end - run.start;
    const work = this.#lines.ofRun(run);
    // The core limits how many batches begin in one turn of the loop, but not how many sockets drain in it.
    const text = run.start > 0 && bytes <= SLICE_BYTES ? whileTurnLasts(bytes, work) : inSlices(bytes, work);
    const send = (lines: Buffer): void => this.#sendFrom(0, lines, () => this.#sendNextRun(message, done));
    if (text instanceof Promise) text.then(send, done);
    else send(text);
  }

  #sendFrom(start: number, text: Buffer, done: () => void): void {
    if (start === text.length || this.#isSocketCutOff) return done();
    const end = text.indexOf(LINE_FEED, Math.min(start + this.#sliceBytes, text.length - 1)) + 1;
    this.socket?.sendLines({ bytes: text, start, end });
    if ((this.#undrainedBytes += end - start) < Math.min(UNDRAINED_BYTES, this.#sliceBytes)) return done();
    this.#undrainedBytes = 0;
    this.#onSocketDrained = () => this.#sendFrom(end, text, done);
    this.socket?.notifyWhenDrained();
  }
}
