import { PresenceMessage } from '../../protocol/presence.ts';
import { encodeValue } from '../../protocol/values.ts';
import type { PresenceBackbone, RoomWatcher } from '../backbone/presence.ts';
import { compose } from '../connection/compose.ts';
import type { FanOut } from '../core/fan-out.ts';

/** A page of members, or a batch of notices, ends with the entry that takes it past this. */
export const PAGE_BYTES = 32 * 1024;
/** Notices wait for company at least this long. */
const LEAST_BATCH_MS = 5;
/** A batch costs a write for each subscriber, so a room with more of them sends its batches further apart. */
const SUBSCRIBERS_PER_MS = 50;

export interface RoomReader {
  /** The room has become live or stale. */
  onStatus(): void;
}

/**
 * This node's copy of a room, for as long as a client reads it. Pages and notices both say how things stand when they are
 * sent, and never what happened, so a client may get them in any mix and ends up right.
 */
export class Room implements RoomWatcher {
  status: 'loading' | 'live' | 'stale' = 'loading';
  /** By user id: the id and the meta, encoded as they are sent. */
  readonly entries = new Map<string, Uint8Array>();
  readonly #name: string;
  readonly #fanOut: FanOut;
  readonly #rooms: Map<string, Room>;
  readonly #audience: number;
  /** Subscribers have a seat. */
  readonly #readers = new Map<RoomReader, number | undefined>();
  readonly #changed = new Set<string>();
  readonly #unwatch: () => void;
  #subscribers = 0;
  #timer: NodeJS.Timeout | undefined;

  /** It removes itself from `rooms` when its last reader has gone. */
  constructor(name: string, backbone: PresenceBackbone, fanOut: FanOut, rooms: Map<string, Room>) {
    this.#name = name;
    this.#fanOut = fanOut;
    this.#rooms = rooms;
    this.#audience = fanOut.openAudience();
    this.#unwatch = backbone.watch(name, this);
  }

  /** With the handle of its connection, the reader gets notices too. */
  add(reader: RoomReader, subscriber: number | undefined): void {
    if (subscriber !== undefined) this.#subscribers++;
    this.#readers.set(reader, subscriber === undefined ? undefined : this.#fanOut.join(this.#audience, subscriber));
    if (this.status !== 'loading') reader.onStatus();
  }

  remove(reader: RoomReader): void {
    const seat = this.#readers.get(reader);
    this.#readers.delete(reader);
    if (seat !== undefined) {
      this.#subscribers--;
      this.#fanOut.leave(seat);
    }
    if (this.#readers.size > 0) return;
    clearTimeout(this.#timer);
    this.#rooms.delete(this.#name);
    this.#fanOut.closeAudience(this.#audience);
    this.#unwatch();
  }

  onChange(userId: string, meta: Uint8Array | undefined): void {
    if (meta) this.entries.set(userId, encodeEntry(userId, meta));
    else this.entries.delete(userId);
    if (this.status === 'loading' || this.#subscribers === 0) return;
    this.#changed.add(userId);
    this.#schedule();
  }

  onLive(): void {
    this.#setStatus('live');
  }

  onStale(): void {
    this.#setStatus('stale');
  }

  #setStatus(status: 'live' | 'stale'): void {
    this.status = status;
    for (const reader of this.#readers.keys()) reader.onStatus();
  }

  #schedule(): void {
    this.#timer ??= setTimeout(
      this.#notify,
      Math.max(LEAST_BATCH_MS, Math.round(this.#subscribers / SUBSCRIBERS_PER_MS)),
    );
  }

  /** One batch of bounded size. What is left waits for the next, and meanwhile only its latest state is kept. */
  readonly #notify = (): void => {
    this.#timer = undefined;
    const present: Uint8Array[] = [];
    const absent: string[] = [];
    let bytes = 0;
    for (const userId of this.#changed) {
      if (bytes >= PAGE_BYTES) break;
      this.#changed.delete(userId);
      const entry = this.entries.get(userId);
      if (entry) present.push(entry);
      else absent.push(userId);
      bytes += (entry ?? userId).length;
    }
    const notices = compose(PresenceMessage.Absent).string(this.#name);
    for (const userId of absent) notices.string(userId);
    if (absent.length > 0) notices.end();
    notices.begin(PresenceMessage.Present).string(this.#name);
    for (const entry of present) notices.encoded(entry);
    if (present.length > 0) notices.end();
    this.#fanOut.publish([this.#audience], notices.span());
    if (this.#changed.size > 0) this.#schedule();
  };
}

/** In memory of its own: a pooled `Buffer` would pin its neighbours for as long as the user stays. */
function encodeEntry(userId: string, meta: Uint8Array): Uint8Array {
  const id = encodeValue(userId);
  const entry = new Uint8Array(id.length + meta.length);
  entry.set(id);
  entry.set(meta, id.length);
  return entry;
}
