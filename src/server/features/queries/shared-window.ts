import { encodeRowsChanged } from '../../../protocol/codec.generated.ts';
import { compose, type Connection } from '../../connection/connection.ts';
import type { FanOut } from '../../core/fan-out.ts';
import type { QueryEngine } from './engine.ts';
import type { Plan } from './plan.ts';
import { RowEncoder } from './row-encoder.ts';
import type { Frame, Window, WindowListener } from './window/window.ts';

/** Starts the name of a window on the wire. No record's name does, so a slow reader's skipped names tell them apart. */
export const WINDOW_PREFIX = '$q';

export interface WindowReader {
  readonly connection: Connection;
  /**
   * The window has made a frame, which this reader must send itself, since it is not in the window's audience.
   * `isShared` says that the audience has the same frame, so that the reader can join it afterwards.
   */
  onFrame(isShared: boolean): void;
  onStale(): void;
  /** The window cannot go on, and the reader must `leave` it. */
  fail(error: unknown): void;
}

/** A node's open windows, by the keys of their plans. */
export class SharedWindows {
  readonly engine: QueryEngine;
  readonly fanOut: FanOut;
  readonly #windows = new Map<string, SharedWindow>();
  #opened = 0;

  constructor(engine: QueryEngine, fanOut: FanOut) {
    this.engine = engine;
    this.fanOut = fanOut;
  }

  /** Throws as `QueryEngine.openWindow` does. The caller must `join` the result at once. */
  get(plan: Plan, near: SharedWindow | undefined): SharedWindow {
    let shared = this.#windows.get(plan.key);
    if (shared) return shared;
    shared = new SharedWindow(this, WINDOW_PREFIX + (++this.#opened).toString(36), plan, near?.window);
    this.#windows.set(plan.key, shared);
    return shared;
  }

  remove({ window }: SharedWindow): void {
    this.#windows.delete(window.plan.key);
    this.engine.closeWindow(window);
  }
}

/**
 * A window and the readers who asked for the same query. Those who have its `shared` frame take seats in an audience of
 * the core, and are sent each change as the same bytes. Any other gets a message of its own first.
 */
export class SharedWindow implements WindowListener {
  readonly name: string;
  readonly window: Window;
  readonly encoder: RowEncoder;
  /** The frame that the readers with seats have. With `everyMs` it may be older than the window's latest. */
  shared: Frame | undefined;

  readonly #owner: SharedWindows;
  readonly #route: [audience: number];
  readonly #seats = new Map<WindowReader, number>();
  readonly #unseated = new Set<WindowReader>();

  constructor(owner: SharedWindows, name: string, plan: Plan, near: Window | undefined) {
    this.name = name;
    this.window = owner.engine.openWindow(plan, this, near);
    this.encoder = new RowEncoder(plan, owner.engine.limits);
    this.#owner = owner;
    this.#route = [owner.fanOut.openAudience()];
  }

  join(reader: WindowReader): void {
    this.#unseated.add(reader);
  }

  leave(reader: WindowReader): void {
    this.unseat(reader);
    this.#unseated.delete(reader);
    if (this.#seats.size + this.#unseated.size > 0) return;
    this.#owner.fanOut.closeAudience(this.#route[0]);
    this.#owner.remove(this);
  }

  /** Adds the reader to the audience that is sent each change. It must have been sent the frame `shared`. */
  seat(reader: WindowReader): void {
    this.#unseated.delete(reader);
    this.#seats.set(reader, this.#owner.fanOut.join(this.#route[0], reader.connection.handle));
  }

  /** Returns whether the reader had a seat. */
  unseat(reader: WindowReader): boolean {
    const seat = this.#seats.get(reader);
    if (seat === undefined) return false;
    this.#owner.fanOut.leave(seat);
    this.#seats.delete(reader);
    this.#unseated.add(reader);
    return true;
  }

  onFrame(latest: Frame, isDue: boolean): boolean {
    const { shared } = this;
    const isSent = isDue && this.#seats.size > 0 && latest !== shared;
    if (isSent) {
      const message = encodeRowsChanged(compose(), this.name, shared!.sequence, latest.sequence, latest.count);
      this.encoder.writeEdits(message, shared!, latest);
      this.#owner.fanOut.publishConflatable(this.#route, message.end().span());
    }
    if (isDue || this.#seats.size === 0) this.shared = latest;
    for (const reader of this.#unseated) reader.onFrame(this.shared === latest);
    return isSent;
  }

  onStale(): void {
    for (const reader of this.#readers()) reader.onStale();
  }

  onFail(error: unknown): void {
    for (const reader of this.#readers()) reader.fail(error);
  }

  #readers(): WindowReader[] {
    return [...this.#seats.keys(), ...this.#unseated];
  }
}
