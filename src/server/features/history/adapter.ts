import type { MillraceError } from '../../../protocol/errors.ts';
import type { Position } from '../../../protocol/events.ts';
import type { Retention } from '../../config/topics.ts';
import type { EmitKey } from './emit-key.ts';

/** An event to be stored. */
export interface NewEvent {
  readonly name: string;
  /** Opaque to the adapter, and never changed afterwards. */
  readonly body: Uint8Array;
  readonly persist: boolean;
  /**
   * Applies to all stored events of the name, until a later event brings another retention. An import gives a
   * `size` of 0 to drop them all, this one included.
   */
  readonly retention: Retention;
  /** Given by an import only. Otherwise the store's clock decides. */
  readonly time?: number;
  /** For an emit that may be sent again. If its key says that it is stored already, the listener is told just that. */
  readonly emitKey?: EmitKey | undefined;
  /** Is called once with the outcome. If the event was stored, that is after its delivery on this node. */
  readonly listener: { onStored(event: NewEvent, error: MillraceError | undefined): void };
}

/** An event that is stored in a commit of records, whose outcome is the event's too. */
export type CommitEvent = Omit<NewEvent, 'listener'>;

export interface StoredEvent {
  readonly name: string;
  /** Rises with each event of a log. */
  readonly number: number;
  /** Milliseconds since 1970. */
  readonly time: number;
  readonly body: Uint8Array;
}

export interface HistoryQuery {
  readonly selector: string;
  /** From a client, so it may be from another store, or made up. */
  readonly from: Position;
  /** In a backfill, how many of each name's last events are wanted. */
  readonly count: number;
  /** The page ends once it has cost this much: the bodies in it, and `STEP_BYTES` for each name or event examined. */
  readonly bytes: number;
  /** Who asks. Where reads have to wait, connections take turns. */
  readonly connection?: object;
}

export const STEP_BYTES = 32;
/** A selector with at most this many names under its prefix is read name by name, instead of by a scan of the log. */
export const FEW_NAMES = 128;

export interface HistoryPage {
  /** In a backfill by name and then by number; otherwise by number. */
  readonly events: readonly StoredEvent[];
  /** Where the next page starts. It equals `head` if there is none. */
  readonly next: Position;
  readonly head: Position;
  /**
   * The highest number of a matching event that the page skipped because it is no longer kept. It is 0 if `from` is not
   * a position in this log: the page is then empty, and `next` is after all that the reader can have seen.
   */
  readonly lost: number | undefined;
  /** For each `Retention.pattern`, the highest number of an event whose name has expired and left no trace. */
  readonly forgotten: readonly (readonly [pattern: string, number: number])[];
}

export type HeadCallback = (head: Position | MillraceError) => void;
export type HistoryPageCallback = (page: HistoryPage | MillraceError) => void;

export interface HistorySink {
  /** `events` are all that the log got between the positions `after` and `head`, valid until the call returns. */
  deliver(after: Position, head: Position, events: readonly StoredEvent[]): void;
}

/**
 * Keeps the last events of each name, in logs that number them. A log's epoch changes whenever its numbers may come to
 * mean something else, and it remembers where its past epochs ended.
 *
 * An event is stored at most once, and one node's events on a name in their order. Once stored, it is delivered to
 * every node that has a live event subscription for its name. Deliveries and results form one ordered stream on a node:
 * the head that a result gives is past every event delivered before it, and before every event delivered after it.
 */
export interface HistoryAdapter {
  /** Called once, before anything else. */
  deliverTo(sink: HistorySink): void;
  /** The logs that hold the names under `selector`, given their `persist` setting. */
  logsOf(selector: string, persist: boolean): readonly number[];
  append(event: NewEvent): void;
  /**
   * Gets a log's latest position, which is before every event appended after this call. `done` may be called before
   * this returns.
   */
  head(log: number, done: HeadCallback): void;
  /** Expired events are in no page. `done` is not called before this returns. */
  read(query: HistoryQuery, done: HistoryPageCallback): void;
  /** After an import: makes every position given so far unknown, and gives the new head. Nothing may be under way. */
  resetEpochs(log: number, done: HeadCallback): void;
}

export function isSamePosition(a: Position, b: Position): boolean {
  return a.length === b.length && a.every((part, index) => part === b[index]);
}
