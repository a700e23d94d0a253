import { MessageReader } from '../../protocol/message-reader.ts';
import { MessageWriter } from '../../protocol/message-writer.ts';
import type { Channel } from '../core/channel.ts';
import { whileTurnLasts, type Work } from '../support/slices.ts';
import type { Wait } from '../support/wait.ts';
import { MAX_CONCURRENT_CHECKS, type Connection } from './connection.ts';

/** How many bytes may be queued before the socket is paused. */
const PAUSE_BYTES = 64 * 1024;
/** The memory of one queued step, beyond its message. */
const STEP_BYTES = 256;
/** Handling a message takes about as long as handling this many more of its bytes. */
export const MESSAGE_COST = 256;
/** The cost of the messages that are handled between two readings of the clock. */
export const UNCHECKED_COST = 32 * MESSAGE_COST;
/** Queues whose input cannot be paused may together hold this part of `limits.bufferedBytes`, and one of them this. */
const BORROWED_SHARE = { all: 1 / 8, one: 1 / 32 };

/** What all queues of this thread have borrowed. */
let borrowedBytes = 0;

/** What the queue passes its messages to. */
export interface MessageConsumer {
  readonly connection: Connection;
  /** Must neither throw nor reject. */
  dispatch(message: MessageReader): Wait;
  /** Whether consecutive messages of this type may wait concurrently. */
  mayOverlap(type: number): boolean;
}

type Task = () => Wait;

interface Step {
  /**
   * Consecutive messages share one buffer, since an object for each would take longer to make than many take to handle.
   * The buffer is a writer while more may join, and then a reader at the next message to be handled.
   */
  task: Task | MessageWriter | MessageReader;
  /** Rises along the queue. */
  readonly number: number;
  /** Its memory, apart from messages. */
  readonly bytes: number;
  next: Step | undefined;
}

/**
 * Keeps a connection's messages in order while one of them waits, or while the node has no time for them. It exists
 * only for that time, and works through them in slices.
 *
 * Input that cannot be paused would pile up meanwhile, until the connection was closed for it. So its queue borrows room
 * for a burst, and beyond that handles a message at once for each that arrives, which lets TCP slow the sender.
 */
export class InputQueue {
  readonly #channel: Channel;
  readonly #consumer: MessageConsumer;
  readonly #overlapping: Promise<void>[] = [];
  #first: Step | undefined;
  #last: Step | undefined;
  #steps = 0;
  /** What the next step has to wait for. */
  #wait: Wait = undefined;
  /** All that was ever queued. So a paused socket is resumed only when the queue is empty, and the queue always ends. */
  #queuedBytes = 0;
  /** What is queued now. */
  #heldBytes = 0;
  /** What the queue may hold beyond `PAUSE_BYTES`, if its input cannot be paused. */
  #borrowedBytes = 0;
  #isPaused = false;
  #isInStep = false;
  #hasWaitedForRate = false;

  constructor(channel: Channel, consumer: MessageConsumer) {
    this.#channel = channel;
    this.#consumer = consumer;
  }

  /** True while the queue waits for nothing but its share of the event loop. */
  get isRunnable(): boolean {
    return !this.#wait;
  }

  /** Queues a copy of the message. */
  addMessage(message: MessageReader): void {
    const bytes = message.end - message.start;
    let messages = this.#last?.task;
    if (!(messages instanceof MessageWriter) || messages.length + bytes > PAUSE_BYTES)
      this.#append((messages = new MessageWriter()), 0);
    messages.appendSpan(message);
    this.#count(bytes);
    this.#limitInput();
  }

  /** Queues a task that holds `bytes`. It must neither throw nor reject. */
  add(bytes: number, task: Task): void {
    this.#append(task, bytes);
    this.#limitInput();
  }

  /** Forgets what has not begun. */
  clear(): void {
    this.#first = this.#last = undefined;
    borrowedBytes -= this.#borrowedBytes;
    this.#heldBytes = this.#borrowedBytes = 0;
  }

  /** Runs what is queued after `first`, and calls `onEmpty` as soon as nothing is left. */
  async run(first: Wait, onEmpty: () => void): Promise<void> {
    this.#wait = first;
    // The caller has yet to queue its message.
    if (!first) await Promise.resolve();
    while (this.#wait || this.#first || this.#overlapping.length > 0) {
      if (this.#wait) {
        await this.#wait;
        this.#wait = undefined;
        this.#limitInput();
      }
      if (!this.isRunnable || !(this.#first || this.#overlapping.length > 0)) continue;
      this.#seal();
      // Many clients that all send one type of message then do not delay a client that sends another.
      const kind = this.#first?.task instanceof MessageReader ? this.#first.task.type : 'input';
      await whileTurnLasts(this.#queuedBytes, this.#runUntilWait(this.#steps), kind);
    }
    this.clear();
    this.#setPaused(false);
    onEmpty();
  }

  /** Stops after the step `last`, so that a job does not outgrow the size by which it got its place. */
  *#runUntilWait(last: number): Work<void> {
    for (let cost = 0; this.#first && this.#first.number <= last && !this.#wait;) {
      if (cost < UNCHECKED_COST) {
        cost += MESSAGE_COST + this.#runFirst();
      } else {
        cost = 0;
        yield;
      }
    }
    if (!this.#first) this.#wait ??= this.#awaitOverlapping();
  }

  /** Runs the first task or message, unless that has to wait itself. Returns the size of a message that it ran. */
  #runFirst(): number {
    if (this.#first === this.#last) this.#seal();
    const step = this.#first!;
    const task = step.task as Task | MessageReader;
    const isMessage = task instanceof MessageReader;
    const mayOverlap = isMessage && this.#consumer.mayOverlap(task.type);
    this.#wait = this.#waitBeforeStep(mayOverlap);
    if (this.#wait) return 0;

    const bytes = isMessage ? task.end - task.start : 0;
    this.#isInStep = true;
    const wait = isMessage ? this.#consumer.dispatch(task) : task();
    this.#isInStep = false;
    this.#heldBytes -= bytes;
    if (!isMessage || !task.next()) {
      this.#heldBytes -= step.bytes;
      this.#first = this.#first?.next;
    }
    if (!this.#first) this.#last = undefined;
    if (wait && mayOverlap) this.#overlapping.push(wait);
    else this.#wait = wait;
    return bytes;
  }

  #waitBeforeStep(mayOverlap: boolean): Wait {
    if (this.#overlapping.length >= (mayOverlap ? MAX_CONCURRENT_CHECKS : 1)) return this.#awaitOverlapping();
    // One wait is enough, or the user's other connections could keep this one waiting for ever.
    const due = this.#hasWaitedForRate ? undefined : this.#consumer.connection.rateLimiter?.due();
    this.#hasWaitedForRate = due !== undefined;
    return due;
  }

  #awaitOverlapping(): Wait {
    if (this.#overlapping.length > 0) return Promise.all(this.#overlapping.splice(0)).then(() => {});
  }

  #append(task: Step['task'], bytes: number): void {
    this.#seal();
    const step: Step = { task, number: ++this.#steps, bytes: STEP_BYTES + bytes, next: undefined };
    if (this.#last) this.#last.next = step;
    else this.#first = step;
    this.#last = step;
    this.#count(step.bytes);
  }

  /** Lets no more messages join the last step. */
  #seal(): void {
    const last = this.#last;
    if (!(last?.task instanceof MessageWriter)) return;
    last.task = new MessageReader(last.task.bytes.subarray(0, last.task.length)).moveTo(0);
  }

  #count(bytes: number): void {
    this.#queuedBytes += bytes;
    this.#heldBytes += bytes;
  }

  /** Where the socket cannot be paused, pausing the channel makes the core hold further input, within its budget. */
  #limitInput(): void {
    if (this.#queuedBytes <= PAUSE_BYTES) return;
    if (this.#channel.canPause) return this.#setPaused(true);
    if (!this.#wait) this.#borrow();
    while (this.#excessBytes > 0 && !this.#wait && !this.#isInStep) this.#runFirst();
    this.#setPaused(this.#excessBytes > 0 && !this.isRunnable);
  }

  get #excessBytes(): number {
    return this.#heldBytes - PAUSE_BYTES - this.#borrowedBytes;
  }

  #borrow(): void {
    const { bufferedBytes } = this.#consumer.connection.limits;
    const bytes = Math.min(
      this.#excessBytes,
      Math.floor(BORROWED_SHARE.all * bufferedBytes) - borrowedBytes,
      Math.floor(BORROWED_SHARE.one * bufferedBytes) - this.#borrowedBytes,
    );
    if (bytes <= 0) return;
    borrowedBytes += bytes;
    this.#borrowedBytes += bytes;
  }

  #setPaused(isPaused: boolean): void {
    if (isPaused === this.#isPaused) return;
    this.#isPaused = isPaused;
    if (isPaused) this.#channel.pause();
    else this.#channel.resume();
  }
}
