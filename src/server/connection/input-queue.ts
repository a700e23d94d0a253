import { MessageReader } from '../../protocol/message-reader.ts';
import { MessageWriter } from '../../protocol/message-writer.ts';
import type { Channel } from '../core/channel.ts';
import { atOnce, whileTurnLasts, type Work } from '../support/slices.ts';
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
  next: Step | undefined;
}

/**
 * Keeps a connection's messages in order while one of them waits, or while the node has no time for them. It exists
 * only for that time, and works through them in slices.
 */
export class InputQueue {
  /** True while the queue waits for nothing but its share of the event loop. */
  isRunnable = false;
  readonly #channel: Channel;
  readonly #consumer: MessageConsumer;
  readonly #mayYield: boolean;
  readonly #overlapping: Promise<void>[] = [];
  #first: Step | undefined;
  #last: Step | undefined;
  /** All that was ever queued. So a paused socket is resumed only when the queue is empty, and the queue always ends. */
  #queuedBytes = 0;
  #hasWaitedForRate = false;

  /** Without `mayYield` the queue takes as much time as it needs. */
  constructor(channel: Channel, consumer: MessageConsumer, mayYield: boolean) {
    this.#mayYield = mayYield;
    this.#channel = channel;
    this.#consumer = consumer;
  }

  /** Queues a copy of the message. */
  addMessage(message: MessageReader): void {
    let messages = this.#last?.task;
    if (!(messages instanceof MessageWriter)) this.#append((messages = new MessageWriter()));
    messages.appendSpan(message);
    this.#count(message.end - message.start);
  }

  /** Queues a task that holds `bytes`. It must neither throw nor reject. */
  add(bytes: number, task: Task): void {
    this.#append(task);
    this.#count(bytes);
  }

  /** Forgets what has not begun. */
  clear(): void {
    this.#first = this.#last = undefined;
  }

  /** Runs what is queued after `first`, and calls `onEmpty` as soon as nothing is left. */
  async run(first: Wait, onEmpty: () => void): Promise<void> {
    await first;
    while (this.#first || this.#overlapping.length > 0) {
      this.isRunnable = true;
      this.#seal();
      const work = this.#runUntilWait(this.#last);
      // Many clients that all send one type of message then do not delay a client that sends another.
      const kind = this.#first?.task instanceof MessageReader ? this.#first.task.type : 'input';
      await (this.#mayYield ? whileTurnLasts(this.#queuedBytes, work, kind) : atOnce(work));
    }
    if (this.#queuedBytes > PAUSE_BYTES) this.#channel.resume();
    onEmpty();
  }

  /** Stops after `last`, so that a job does not outgrow the size by which it got its place. */
  *#runUntilWait(last: Step | undefined): Work<Wait> {
    let wait: Wait = undefined;
    for (let cost = 0; this.#first && this.#first !== last?.next && !wait;) {
      if (cost >= UNCHECKED_COST) {
        cost = 0;
        yield;
        continue;
      }
      const task = this.#first.task as Task | MessageReader;
      cost += MESSAGE_COST + (task instanceof MessageReader ? task.end - task.start : 0);
      wait = this.#runFirst(task);
    }
    this.isRunnable = false;
    return wait ?? (this.#first ? undefined : this.#awaitOverlapping());
  }

  /** Runs the first task or message, unless that has to wait itself. */
  #runFirst(task: Task | MessageReader): Wait {
    const isMessage = task instanceof MessageReader;
    const consumer = this.#consumer;
    const mayOverlap = isMessage && consumer.mayOverlap(task.type);
    if (this.#overlapping.length >= (mayOverlap ? MAX_CONCURRENT_CHECKS : 1)) return this.#awaitOverlapping();
    // One wait is enough, or the user's other connections could keep this one waiting for ever.
    const due = this.#hasWaitedForRate ? undefined : consumer.connection.rateLimiter?.due();
    this.#hasWaitedForRate = due !== undefined;
    if (due) return due;

    const wait = isMessage ? consumer.dispatch(task) : task();
    if (!isMessage || !task.next()) this.#first = this.#first?.next;
    if (!this.#first) this.#last = undefined;
    if (!wait || !mayOverlap) return wait;
    this.#overlapping.push(wait);
  }

  #awaitOverlapping(): Wait {
    if (this.#overlapping.length > 0) return Promise.all(this.#overlapping.splice(0)).then(() => {});
  }

  #append(task: Step['task']): void {
    this.#seal();
    const step: Step = { task, next: undefined };
    if (this.#last) this.#last.next = step;
    else this.#first = step;
    this.#last = step;
    this.#count(STEP_BYTES);
  }

  /** Lets no more messages join the last step. */
  #seal(): void {
    const last = this.#last;
    if (!(last?.task instanceof MessageWriter)) return;
    last.task = new MessageReader(last.task.bytes.subarray(0, last.task.length)).moveTo(0);
  }

  #count(bytes: number): void {
    const wasPaused = this.#queuedBytes > PAUSE_BYTES;
    this.#queuedBytes += bytes;
    if (!wasPaused && this.#queuedBytes > PAUSE_BYTES) this.#channel.pause();
  }
}
