import {
  decodeFindResult,
  decodeRow,
  decodeRows,
  decodeRowsChanged,
  encodeFind,
  encodeQuery,
  encodeUpdateQuery,
  MessageType,
} from '../../protocol/codec.generated.ts';
import { MillraceError, quote } from '../../protocol/errors.ts';
import { isPlainObject } from '../../protocol/filter.ts';
import { freeze, isContainer, isList, reuse } from '../../protocol/immutable.ts';
import type { MessageReader } from '../../protocol/message-reader.ts';
import type { MessageWriter } from '../../protocol/message-writer.ts';
import { checkSelector } from '../../protocol/names.ts';
import { applyPatch, decodeOperation } from '../../protocol/operations.ts';
import { QUERY_OPTIONS, RowEdit, type Query, type Row } from '../../protocol/query.ts';
import { decodeValue, encodeValue, type Value } from '../../protocol/values.ts';
import { callSafely, checkFunction } from '../callbacks.ts';
import type { ClientSession } from '../client-session.ts';
import { Deferred } from '../deferred.ts';
import type { Handle } from '../handle.ts';
import { NameRouter } from '../name-router.ts';
import { checkKeys } from '../options.ts';
import { request } from '../request.ts';
import { BaseRecordHandle } from './record-handle.ts';
import type { Replicas } from './replicas.ts';

export interface QueryResult<T = unknown> {
  /** Frozen. In a live query, a row that has not changed stays the same object. */
  readonly rows: readonly Row<T>[];
  /** How many records match, in the window or not. */
  readonly count: number;
}

/** The names of the rows that differ from those of the listener's last call. */
export interface RowChanges {
  readonly added: readonly string[];
  readonly changed: readonly string[];
  readonly removed: readonly string[];
}

/** `T` is the type of the records, and `Part` what `select` leaves of it. */
export interface QueryHandle<T = unknown, Part = T> extends Handle, QueryResult<Part> {
  /** The query that `rows` and `count` answer. After `update` it changes when they do. */
  readonly query: Query<T>;
  /** Fires once the rows are loaded, then when they, the count or the query change. Returns a function that stops it. */
  subscribe(listener: (rows: readonly Row<Part>[], changes: RowChanges) => unknown): () => void;
  /**
   * Replaces the options that are given, and resolves when the new rows are there. A call that is overtaken settles with
   * the later one. If the node refuses the change, it rejects and the query goes on as it was.
   */
  update(changes: Query<T>): Promise<void>;
}

type Rows = readonly Row<Value>[];

interface State {
  readonly rows: Rows;
  readonly count: number;
  readonly query: Query;
}

interface Subscriber {
  readonly listener: (rows: Rows, changes: RowChanges) => unknown;
  /** What it was last called with. */
  state?: State;
}

const NO_ROWS: Rows = Object.freeze([]);

/** A client's live queries. */
export class Queries {
  readonly #replicas: Replicas;
  /** By the name that the node has given to their window. Handles with the same query share one. */
  readonly #handles = new NameRouter<LiveQuery>();

  constructor(replicas: Replicas) {
    this.#replicas = replicas;
    replicas.session.route(MessageType.RowsChanged, (message) => {
      const change = decodeRowsChanged(message);
      const { position } = message;
      for (const handle of this.#handles.route(change.window)) {
        message.position = position;
        handle.onRowsChanged(change, message);
      }
    });
  }

  open(selector: string, query: Query): QueryHandle {
    return new LiveQuery(this.#replicas, this.#handles, selector, query).start();
  }
}

/** `query` must come from `copyOfQuery`. */
export function findOnce(session: ClientSession, selector: string, query: Query): Promise<QueryResult> {
  return request(session, {
    topic: selector,
    isRepeatable: true,
    encode: (to, id) => encodeFind(to, id, checkSelector(selector), encodeValue(query)),
    decode(result) {
      const { count } = decodeFindResult(result);
      const rows = [];
      while (result.hasMore) rows.push(readRow(result));
      return { rows: Object.freeze(rows), count };
    },
  });
}

export class LiveQuery extends BaseRecordHandle implements QueryHandle {
  readonly #handles: NameRouter<LiveQuery>;
  readonly #subscribers = new Set<Subscriber>();
  /** What the node has sent, and what the application sees. They differ while the notifier defers changes. */
  #received: State;
  #shown: State;
  /** Stands for the rows in the notifier, while they lack a change. The handle itself stands for its registration. */
  readonly #laggard = {};
  #isLoaded = false;
  /** The window and the number of the frame that `#received` is. */
  #window: string | undefined;
  #sequence = 0;
  /** The query of the last `update`, until the node has answered it. */
  #wanted: Query | undefined;
  #isWantedSent = false;
  /** By id, the updates that have been sent over this connection and not answered. */
  readonly #updates = new Map<number, Query>();
  #updated: Deferred<void> | undefined;

  constructor(replicas: Replicas, handles: NameRouter<LiveQuery>, selector: string, query: Query) {
    super(replicas, selector);
    this.#handles = handles;
    this.#received = this.#shown = { rows: NO_ROWS, count: 0, query };
  }

  get rows(): Rows {
    return this.#shown.rows;
  }

  get count(): number {
    return this.#shown.count;
  }

  get query(): Query {
    return this.#shown.query;
  }

  subscribe(listener: Subscriber['listener']): () => void {
    checkFunction(listener, 'listener');
    const subscriber = { listener };
    this.#subscribers.add(subscriber);
    // Deferred, so that the caller has the unsubscribe function before the first call.
    if (this.#isLoaded) queueMicrotask(() => this.#tell(subscriber));
    return () => void this.#subscribers.delete(subscriber);
  }

  update(changes: Query): Promise<void> {
    try {
      if (this.status === 'closed') throw this.#closedError();
      this.#wanted = copyOfQuery(changes, this.#wanted ?? this.#received.query);
    } catch (error) {
      return Deferred.failed(error, this.session.report);
    }
    this.#isWantedSent = false;
    // Of the calls in one task, only the last is sent.
    queueMicrotask(() => this.#sendUpdate(true));
    return (this.#updated ??= new Deferred(this.session.report)).promise;
  }

  override onOpen(): void {
    super.onOpen();
    this.#sendUpdate(true);
  }

  override onMessage(message: MessageReader): void {
    if (message.type !== MessageType.Rows) return super.onMessage(message);
    const { updateId, window, base, sequence, count } = decodeRows(message.rewind());
    const query = this.#updates.get(updateId) ?? this.#received.query;
    if (base > 0 && base !== this.#sequence) {
      // The node left out changes while this client was behind, and does not know yet.
      this.#onMissedChange();
      this.#sequence = 0;
      this.#wanted ??= query;
      this.#isWantedSent = false;
      return this.#sendUpdate(false);
    }
    // Once the last update has been refused, these rows also settle those that it had overtaken.
    const isSettled = !this.#updated;
    if (isSettled || query === this.#wanted) this.#wanted = undefined;
    for (const id of this.#updates.keys()) if (isSettled || id <= updateId) this.#forgetUpdate(id);
    this.#setWindow(window);
    this.receive(sequence, { rows: editedRows(this.#received.rows, message), count, query });
  }

  /** A change that does not fit follows one that the node has left out. It then sends all rows again unasked. */
  onRowsChanged({ base, sequence, count }: ReturnType<typeof decodeRowsChanged>, message: MessageReader): void {
    if (this.status === 'closed') return;
    if (base > this.#sequence) this.#onMissedChange();
    if (base !== this.#sequence) return;
    const { rows, query } = this.#received;
    this.receive(sequence, { rows: editedRows(rows, message), count, query });
  }

  protected override get isBehind(): boolean {
    return super.isBehind || this.replicas.notifier.overdue.has(this.#laggard);
  }

  protected attach(): void {
    checkSelector(this.topic!);
    this.#received = this.#shown = { ...this.#shown, query: copyOfQuery(this.query) };
  }

  protected override detach(): void {
    super.detach();
    this.onInterrupted();
    this.#wanted = undefined;
    this.#updated?.cancel(this.error ?? this.#closedError());
  }

  protected encode(to: MessageWriter): MessageWriter {
    return encodeQuery(to, this.id, this.topic!, encodeValue(this.#received.query));
  }

  protected override onInterrupted(): void {
    this.replicas.notifier.stopWaitingFor(this.#laggard);
    this.#setWindow(undefined);
    this.#isWantedSent = false;
    for (const id of this.#updates.keys()) this.#forgetUpdate(id);
  }

  #sendUpdate(hasRows: boolean): void {
    const { session } = this;
    const { outgoing } = session;
    const query = this.#wanted;
    if (!query || this.#isWantedSent || !outgoing.isOnline) return;
    const id = session.nextId();
    const onFail = (error: unknown): void => {
      this.#forgetUpdate(id);
      if (query !== this.#wanted) return;
      // The node has no such query while the handle waits to be tried again, and the update is then sent again too.
      if ((error as MillraceError).code === 'NOT_FOUND') return void (this.#isWantedSent = false);
      this.#wanted = [...this.#updates.values()].at(-1);
      this.#updated?.reject(error);
      this.#updated = undefined;
    };
    this.#isWantedSent = true;
    this.#updates.set(id, query);
    session.exchanges.set(id, { onOk() {}, onFail });
    try {
      outgoing.sendNow(encodeUpdateQuery(outgoing.writer, id, this.id, encodeValue(query), hasRows), this.topic);
    } catch (error) {
      onFail(error);
    }
  }

  /** A query with `everyMs` is not in step with the other handles anyway. */
  #onMissedChange(): void {
    if (!this.query.everyMs) this.replicas.notifier.onMissedChange(this.#laggard);
  }

  #forgetUpdate(id: number): void {
    this.#updates.delete(id);
    this.session.exchanges.delete(id);
  }

  #setWindow(window: string | undefined): void {
    if (window === this.#window) return;
    if (this.#window) this.#handles.delete(this.#window, this);
    if (window) this.#handles.add(window, this);
    this.#window = window;
  }

  /** `sequence` is 0 for rows from the offline store. */
  receive(sequence: number, state: State): void {
    const { notifier, handlerLag } = this.replicas;
    handlerLag.onUpdate();
    const isDeferred = this.#received !== this.#shown;
    const mustDefer = this.#isLoaded ? notifier.defersChanges : notifier.defersLoads;
    notifier.stopWaitingFor(this.#laggard);
    this.#sequence = sequence;
    this.#received = state;
    if (isDeferred) return;
    if (mustDefer) return notifier.defer(this.#tellAll, this.#show);
    this.#show();
    this.#tellAll();
  }

  readonly #show = (): void => {
    this.#shown = this.#received;
    this.#isLoaded = true;
    if (this.#sequence) this.session.offline?.onAnswer(this);
    if (this.#wanted) return;
    this.#updated?.resolve();
    this.#updated = undefined;
  };

  readonly #tellAll = (): void => {
    for (const subscriber of Array.from(this.#subscribers)) this.#tell(subscriber);
  };

  #tell(subscriber: Subscriber): void {
    const { rows, count, query } = this.#shown;
    const last = subscriber.state;
    if (this.status === 'closed' || !this.#subscribers.has(subscriber)) return;
    if (last?.rows === rows && last.count === count && last.query === query) return;
    subscriber.state = this.#shown;
    callSafely(this.session.report, subscriber.listener, rows, changesBetween(last?.rows ?? NO_ROWS, rows));
  }

  #closedError(): MillraceError {
    return new MillraceError('CLOSED', 'The query is closed', { topic: this.topic, cause: this.error });
  }
}

/** A frozen copy of `base` with the options of `query`. The node checks all that survives being sent. */
export function copyOfQuery(query: Query, base?: Query): Query {
  checkKeys(query, QUERY_OPTIONS);
  const options = Object.fromEntries(Object.entries({ ...base, ...query }).filter(([, value]) => value !== undefined));
  const encoded = encodeValue(options);
  checkSendable(options, '');
  return freeze(decodeValue(encoded)) as Query;
}

/** `undefined` would arrive as `null`, and a regular expression as `{}`, and either would change what a filter means. */
function checkSendable(value: unknown, key: string): void {
  if (isList(value) || isPlainObject(value)) {
    for (const [inner, item] of Object.entries(value)) checkSendable(item, isList(value) ? key : inner);
  } else if (value === undefined || typeof value === 'function' || isContainer(value)) {
    const what = value === undefined ? 'undefined' : 'not plain data';
    throw new MillraceError('INVALID_OPTION', `${quote(key)} in the query is ${what}: give a value, or leave it out`);
  }
}

/** The rows that the edits in the rest of `message` make from `before`. */
function editedRows(before: Rows, message: MessageReader): Rows {
  const rows: Row<Value>[] = [];
  let byName: Map<string, Row<Value>> | undefined;
  while (message.hasMore) {
    const edit = message.uint();
    if (edit === RowEdit.Whole) {
      rows.push(readRow(message, (byName ??= rowsByName(before))));
      continue;
    }
    const place = message.uint();
    if (edit === RowEdit.Keep) {
      for (const row of before.slice(place, place + message.uint())) rows.push(row);
      continue;
    }
    const { name, value } = before[place]!;
    const version = message.uint();
    const operations = [];
    while (message.hasUint) operations.push(decodeOperation(message));
    message.skip();
    rows.push(Object.freeze({ name, value: freeze(applyPatch(value, operations)!, value), version }));
  }
  return rows.length === before.length && rows.every((row, place) => row === before[place])
    ? before
    : Object.freeze(rows);
}

/** Reuses the row of the same name in `earlier`, or as much of its value as is equal. */
function readRow(message: MessageReader, earlier?: Map<string, Row<Value>>): Row<Value> {
  const { name, version, value: encoded } = decodeRow(message);
  const known = earlier?.get(name);
  const value = freeze(known ? reuse(known.value, decodeValue(encoded))! : decodeValue(encoded), known?.value);
  return known?.version === version && Object.is(known.value, value) ? known : Object.freeze({ name, value, version });
}

function rowsByName(rows: Rows): Map<string, Row<Value>> {
  return new Map(rows.map((row) => [row.name, row]));
}

function changesBetween(before: Rows, after: Rows): RowChanges {
  const left = rowsByName(before);
  const [added, changed]: [string[], string[]] = [[], []];
  for (const row of after) {
    const known = left.get(row.name);
    if (known !== row) (known ? changed : added).push(row.name);
    left.delete(row.name);
  }
  return { added, changed, removed: [...left.keys()] };
}
