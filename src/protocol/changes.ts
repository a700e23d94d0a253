// What clients, nodes and edges share about change feeds.

import { decodeChange } from './codec.generated.ts';
import type { MessageReader } from './message-reader.ts';

/** The bits of a `Change`'s flags. */
export const ChangeFlag = { Last: 1, Expired: 2 } as const;

/** One write, deletion or expiry of a record, or a record's current value in a snapshot. */
export interface Change<T = unknown> {
  readonly name: string;
  /** 0 for a deletion. */
  readonly version: number;
  /** The whole value after the change. A deletion has none. */
  readonly value: T | undefined;
  /** The id of the user who wrote. An expiry has none, and neither has a value in a snapshot. */
  readonly user: string | undefined;
  /** When it was stored, in milliseconds since 1970. A value in a snapshot has none. */
  readonly time: number | undefined;
  /** Pass it as `from` to continue after this change, on any node. */
  readonly position: string;
  /** Whether it is a deletion that the record's `ttl` caused. */
  readonly expired: boolean;
  /** Whether it is the final change of its commit that the feed shows, or ends a snapshot. */
  readonly last: boolean;
}

/** Reads the next `Change` of a page. `readValue` must consume one field. */
export function readChange<T>(fields: MessageReader, readValue: (fields: MessageReader) => T): Change<T> {
  const { position, time, flags, name, version, user } = decodeChange(fields);
  const value = readValue(fields);
  return {
    name,
    version,
    value: version > 0 ? value : undefined,
    user,
    time: time || undefined,
    position,
    expired: (flags & ChangeFlag.Expired) > 0,
    last: (flags & ChangeFlag.Last) > 0,
  };
}
