import type { NameActivity } from '../../protocol/activity.ts';
import { MessageType } from '../../protocol/codec.generated.ts';
import type { MessageReader } from '../../protocol/message-reader.ts';

/** How many names of one kind are counted at a time. */
const MAX_NAMES = 4096;

type Kind = NameActivity['kind'];

/** The messages that count, each with how many whole numbers come before its name. */
const COUNTED = new Map<number, readonly [kind: Kind, numbers: number]>([
  [MessageType.Event, ['event', 0]],
  [MessageType.Emit, ['event', 2]],
  [MessageType.Put, ['record', 1]],
  [MessageType.Patch, ['record', 1]],
  [MessageType.ExpiringPut, ['record', 1]],
  [MessageType.ExpiringPatch, ['record', 1]],
  [MessageType.Delete, ['record', 1]],
  [MessageType.Call, ['rpc', 1]],
]);

export interface NameCount {
  readonly name: string;
  readonly kind: Kind;
  messages: number;
  bytes: number;
}

/**
 * Counts emits, writes and calls by name, refused ones too, in bounded memory. When it is full it forgets the quiet names,
 * so a count may be too low but never too high.
 */
export class NameCounter {
  readonly #maxNameLength: number;
  readonly #counts: Record<Kind, Map<string, NameCount>> = { event: new Map(), record: new Map(), rpc: new Map() };

  constructor(maxNameLength: number) {
    this.#maxNameLength = maxNameLength;
  }

  /** `message` is positioned at its first field. */
  count(message: MessageReader): void {
    const counted = COUNTED.get(message.type);
    if (!counted) return;
    const [kind, numbers] = counted;
    for (let index = 0; index < numbers && message.hasUint; index++) message.uint();
    if (!message.hasString) return;
    const name = message.string();
    if (name.length > this.#maxNameLength) return;

    const counts = this.#counts[kind];
    let count = counts.get(name);
    if (!count) {
      if (counts.size >= MAX_NAMES) forgetQuiet(counts);
      counts.set(name, (count = { name, kind, messages: 0, bytes: 0 }));
    }
    count.messages++;
    count.bytes += message.end - message.start;
  }

  /** Returns the counts, and starts again. */
  take(): NameCount[] {
    const maps = Object.values(this.#counts);
    const all = maps.flatMap((counts) => [...counts.values()]);
    for (const counts of maps) counts.clear();
    return all;
  }
}

/** Keeps the names with over four times the mean of messages or of bytes, which cannot be more than half of them. */
function forgetQuiet(counts: Map<string, NameCount>): void {
  let [messages, bytes] = [0, 0];
  for (const count of counts.values()) {
    messages += count.messages;
    bytes += count.bytes;
  }
  const share = 4 / counts.size;
  for (const count of counts.values()) {
    if (count.messages <= share * messages && count.bytes <= share * bytes) counts.delete(count.name);
  }
}
