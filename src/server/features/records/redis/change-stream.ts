import type { Bus } from '../../../adapters/redis/bus.ts';
import { defineKeyedScript } from '../../../adapters/redis/scripts.ts';
import { shardsOfParts } from './commit-parts.ts';
import { tagOf } from './layout.ts';

const HEAD = defineKeyedScript(new URL('lua/head.lua', import.meta.url), {
  prelude: new URL('lua/shard.lua', import.meta.url),
});

/** How often a quiet shard's last number is read, which shows the loss of a message that no other follows. */
const POLL_MS = 2000;
/** How long a message that is due may take before the node asks Redis whether it is still on its way. */
const OVERDUE_MS = 20;
const NO_INPUT = Buffer.alloc(0);

/** The number of a shard's last message before a script ran, and after. They differ if the script published one. */
export interface ShardPosition {
  readonly shard: number;
  readonly before: number;
  readonly after: number;
}

export interface ChangeListener {
  /** `changes` are protocol messages that another node has committed. */
  onChanges(changes: Buffer): void;
  /** The same for several shards, among which the changes of some commits are spread. */
  onCommitParts(parts: readonly Buffer[]): void;
  /** Some of the shard's changes have been lost. */
  onGap(shard: number): void;
}

interface Channel {
  readonly shard: number;
  /** The highest number that has arrived, or was given up on. It is unknown until the shard's head has been read. */
  received: number | undefined;
  /** What `received` was when a script was last sent to the shard. A lower number in its reply means lost data. */
  receivedAtCall: number | undefined;
  /** The messages that came while `received` was unknown. */
  early: Buffer[];
  isQuiet: boolean;
}

interface Message {
  readonly shard: number;
  readonly number: number;
  /** Nothing for a gap that ends at `number`. */
  readonly changes: Buffer | undefined;
  /** If it has part of a commit, the messages with all the parts that this node gets. It is the first of them. */
  readonly siblings?: readonly Message[];
}

/** The messages with parts of commits that have arrived, while others of the same script are still to come. */
interface Gathering {
  readonly messages: Map<Channel, Buffer>;
  /** The shards that those commits have parts in. */
  readonly shards: Set<number>;
  timer?: NodeJS.Timeout;
}

/**
 * Merges other nodes' changes and the replies of this node's scripts into one order. The two come over different
 * sockets, so a shard's messages are numbered, and a reply says at which number its script ran. A missing number is
 * reported as a gap. A commit that spans shards is delivered once all its parts are here. One group of scripts at a
 * time may go from `hold` to `handOver`.
 */
export class ChangeStream {
  /** Must be set before `open` is called. */
  listener!: ChangeListener;
  readonly #bus: Bus;
  readonly #channels = new Map<number, Channel>();
  readonly #poller = setInterval(() => this.#poll(), POLL_MS).unref();
  #heldShards = new Set<number>();
  /** In order of arrival. Other shards' messages wait behind a held one, which keeps the order across shards too. */
  #held: Message[] = [];
  #due: { readonly positions: readonly ShardPosition[]; readonly done: () => void } | undefined;
  #overdueTimer: NodeJS.Timeout | undefined;
  #gathering: Gathering | undefined;

  constructor(bus: Bus) {
    this.#bus = bus;
    bus.listen({ onDown: () => this.#onDown() });
  }

  /**
   * Subscribes to a shard's changes, as `RedisBroker` asks. While Redis refuses that, all messages count as lost, so the
   * polls of the shard's last number keep the listeners up to date.
   */
  open(shard: number, onSubscribed: () => void): () => void {
    const channel: Channel = { shard, received: undefined, receivedAtCall: undefined, early: [], isQuiet: false };
    this.#channels.set(shard, channel);
    const start = (): void => {
      if (channel.received !== undefined) return;
      this.#readHead(channel, (head) => {
        if (channel.received !== undefined) return;
        channel.received = head;
        onSubscribed();
        // No reader of the shard is live yet, and any other parts of their commits have been delivered.
        for (const message of channel.early.splice(0)) this.#pass(channel, message);
      });
    };
    const unsubscribe = this.#bus.subscribe(`${tagOf(shard)}changes`, {
      onMessage: (message) => this.#onMessage(channel, message),
      onSubscribed: start,
      onRefused: start,
    });
    return () => {
      this.#channels.delete(shard);
      unsubscribe();
      if (this.#gathering) queueMicrotask(() => this.#endGatheringIfWhole());
      if (this.#due) queueMicrotask(() => this.#handOverIfReady());
    };
  }

  /** Call when a script is sent. The shard's messages are kept back, since they may be later than its reply. */
  hold(shard: number): void {
    this.#heldShards.add(shard);
    this.expectReply(shard);
  }

  /**
   * Like `hold`, but messages go on being delivered. It is for shards that are read by a script each. A commit that ran
   * between two of those would belong both before and after them, and could not keep its place in every shard.
   */
  expectReply(shard: number): void {
    const channel = this.#channels.get(shard);
    if (channel) channel.receivedAtCall = channel.received;
  }

  /**
   * Calls `done` after the messages that came before the scripts, and before all others of held shards. A message that
   * a script published itself is left out, but waited for too. Otherwise a node could write faster than it reads its
   * own messages, until Redis drops it for that backlog.
   */
  handOver(positions: readonly ShardPosition[], done: () => void): void {
    for (const { shard, before } of positions) {
      const channel = this.#channels.get(shard);
      if (channel && before < (channel.receivedAtCall ?? 0)) this.#skipTo(channel, before);
    }
    const due = (this.#due = { positions, done });
    this.#handOverIfReady();
    if (this.#due !== due) return;
    const giveUp = (): void => {
      if (this.#due !== due) return;
      for (const { shard, before, after } of positions) {
        if (this.#lacks(shard, before)) this.#skipTo(this.#channels.get(shard)!, before);
        if (this.#lacks(shard, after)) this.#channels.get(shard)!.received = after;
      }
      this.#handOverIfReady();
    };
    this.#overdueTimer = setTimeout(() => this.#bus.afterMessages(giveUp), OVERDUE_MS);
  }

  close(): void {
    clearInterval(this.#poller);
  }

  #onMessage(channel: Channel, message: Buffer): void {
    if (channel.received === undefined) return void channel.early.push(message);
    if (message.readDoubleLE() <= channel.received) return;
    if (this.#gathering?.messages.has(channel)) this.#endGathering();
    const shards = shardsOfParts(message.subarray(8));
    if (shards) this.#gather(channel, message, shards);
    else this.#pass(channel, message);
  }

  #pass(channel: Channel, message: Buffer): void {
    const next = this.#take(channel, message);
    if (next) this.#add(next);
    this.#handOverIfReady();
  }

  /** Counts a message as received, after reporting any gap before it. Returns nothing if it is an old one. */
  #take(channel: Channel, message: Buffer): Message | undefined {
    const number = message.readDoubleLE();
    if (number <= channel.received!) return undefined;
    if (number > channel.received! + 1) this.#skipTo(channel, number - 1);
    channel.received = number;
    channel.isQuiet = false;
    return { shard: channel.shard, number, changes: message.subarray(8) };
  }

  /** A script publishes its messages one after another, so the other parts are about to arrive. */
  #gather(channel: Channel, message: Buffer, shards: readonly number[]): void {
    const gathering: Gathering = (this.#gathering ??= { messages: new Map(), shards: new Set() });
    gathering.messages.set(channel, message);
    for (const shard of shards) if (this.#channels.get(shard)?.received !== undefined) gathering.shards.add(shard);
    this.#endGatheringIfWhole();
    if (this.#gathering !== gathering) return;
    const giveUp = (): void => {
      if (this.#gathering === gathering) this.#endGathering();
    };
    gathering.timer ??= setTimeout(() => this.#bus.afterMessages(giveUp), OVERDUE_MS);
  }

  #endGatheringIfWhole(): void {
    if (this.#gathering && this.#missingParts(this.#gathering).next().done) this.#endGathering();
  }

  *#missingParts({ messages, shards }: Gathering): Generator<Channel, void> {
    for (const shard of shards) {
      const channel = this.#channels.get(shard);
      if (channel?.received !== undefined && !messages.has(channel)) yield channel;
    }
  }

  /** A part that has not come is reported as a gap before the others are delivered. */
  #endGathering(): void {
    const gathering = this.#gathering!;
    this.#gathering = undefined;
    clearTimeout(gathering.timer);
    for (const channel of this.#missingParts(gathering)) this.#skipTo(channel, channel.received!);
    const siblings = [...gathering.messages].flatMap(([channel, message]) => this.#take(channel, message) ?? []);
    if (siblings[0]) this.#add({ ...siblings[0], siblings });
    this.#handOverIfReady();
  }

  /** Reports a gap. `number` is lower than the last one if Redis has lost the shard's state. */
  #skipTo(channel: Channel, number: number): void {
    channel.received = number;
    if (channel.receivedAtCall !== undefined) channel.receivedAtCall = Math.min(channel.receivedAtCall, number);
    this.#add({ shard: channel.shard, number, changes: undefined });
  }

  #add(message: Message): void {
    const isHeld =
      message.siblings?.some(({ shard }) => this.#heldShards.has(shard)) ?? this.#heldShards.has(message.shard);
    if (this.#held.length > 0 || isHeld) this.#held.push(message);
    else this.#deliver(message);
  }

  #deliver({ shard, changes, siblings }: Message): void {
    if (siblings) this.listener.onCommitParts(siblings.map((sibling) => sibling.changes!));
    else if (changes) this.listener.onChanges(changes);
    else this.listener.onGap(shard);
  }

  #lacks(shard: number, number: number): boolean {
    return (this.#channels.get(shard)?.received ?? Infinity) < number;
  }

  #handOverIfReady(): void {
    if (!this.#due || this.#due.positions.some(({ shard, after }) => this.#lacks(shard, after))) return;
    const { positions, done } = this.#due;
    this.#due = undefined;
    clearTimeout(this.#overdueTimer);
    const later = this.#held.length > 0 ? this.#deliverUpTo(positions) : [];
    this.#heldShards = new Set();
    done();
    // A script that `done` has sent runs after all of these, so they need not be held for it.
    for (const message of later) this.#deliver(message);
  }

  /** Delivers the held messages that belong before the scripts, and returns those that belong after. */
  #deliverUpTo(positions: readonly ShardPosition[]): Message[] {
    const byShard = new Map(positions.map((position) => [position.shard, position]));
    const later: Message[] = [];
    for (const message of this.#held.splice(0)) {
      const { shard, number } = message.siblings?.find((sibling) => byShard.has(sibling.shard)) ?? message;
      const position = byShard.get(shard);
      if (position ? number <= position.before : later.length === 0) this.#deliver(message);
      else if (!position || number > position.after || !message.changes) later.push(message);
    }
    return later;
  }

  #poll(): void {
    for (const channel of this.#channels.values()) {
      const { received, isQuiet } = channel;
      channel.isQuiet = true;
      if (received === undefined || !isQuiet) continue;
      this.#readHead(channel, (head) => {
        if (head < received) this.#skipTo(channel, head);
        else if (this.#lacks(channel.shard, head)) this.#bus.afterMessages(() => this.#giveUpOn(channel, head));
      });
    }
  }

  #giveUpOn(channel: Channel, number: number): void {
    if (this.#channels.get(channel.shard) !== channel || !this.#lacks(channel.shard, number)) return;
    this.#skipTo(channel, number);
    this.#handOverIfReady();
  }

  #readHead(channel: Channel, done: (head: number) => void): void {
    this.#bus.call(HEAD, [`${this.#bus.keyPrefix}${tagOf(channel.shard)}state`], NO_INPUT, (parts) => {
      if (parts && this.#channels.get(channel.shard) === channel) done(parts.double());
    });
  }

  /** Every listener is stale from here on, so no message is waited for or delivered. */
  #onDown(): void {
    this.#held = [];
    clearTimeout(this.#gathering?.timer);
    this.#gathering = undefined;
    for (const channel of this.#channels.values()) {
      channel.received = channel.receivedAtCall = undefined;
      channel.early = [];
    }
    this.#handOverIfReady();
  }
}
