import { decodeFind, decodeQuery, decodeUpdateQuery, MessageType } from '../../../protocol/codec.generated.ts';
import { MillraceError, withTopic } from '../../../protocol/errors.ts';
import type { MessageReader } from '../../../protocol/message-reader.ts';
import { QUERIES } from '../../../protocol/messages.ts';
import type { Limits } from '../../config/limits.ts';
import type { Connection, ConnectionState } from '../../connection/connection.ts';
import type { NodeParts } from '../../connection/node-parts.ts';
import { Pacing } from '../../connection/pacing.ts';
import { after, type Wait } from '../../support/wait.ts';
import type { RecordAdapter } from '../records/adapter.ts';
import type { RecordMessageHandler } from '../records/handler.ts';
import { QueryEngine } from './engine.ts';
import { parseQuery, type ParsedQuery } from './plan.ts';
import { ConnectionQueries, Find, LiveQuery } from './readers.ts';
import { SharedWindows } from './shared-window.ts';

/** How many bytes of rows a connection may be sent on request before it has to drain. */
const WINDOW_BYTES = 256 * 1024;

/**
 * Handles clients' queries. It needs no adapter of its own: the engine subscribes, scans and reads through that of
 * records, as a watch does. So every node and every edge answers its own clients.
 */
export class QueryMessageHandler {
  readonly engine: QueryEngine;
  readonly #records: RecordMessageHandler;
  readonly #windows: SharedWindows;
  readonly #pacing = new Pacing(WINDOW_BYTES);
  readonly #queries = {
    createState: (connection: Connection): ConnectionQueries & ConnectionState =>
      new ConnectionQueries(connection, this.#windows, connection.stateOf(this.#pacing)),
  };

  constructor({ config, fanOut, dispatcher }: NodeParts, adapter: RecordAdapter, records: RecordMessageHandler) {
    const { limits } = config;
    this.engine = new QueryEngine(adapter, limits, {
      together: (send) => fanOut.group(send),
      partial: () => records.partialCommit,
    });
    this.#records = records;
    this.#windows = new SharedWindows(this.engine, fanOut);

    dispatcher.onRegistration(MessageType.Query, (connection, message) => {
      const { id, selector, query } = decodeQuery(message, limits);
      if (!connection.capabilities.includes(QUERIES)) {
        throw new MillraceError('INVALID_MESSAGE', `List the capability "${QUERIES}" in Hello to be sent rows`);
      }
      const queries = this.#queriesOf(connection);
      const live = new LiveQuery(queries, id, selector, parse(query, selector, limits));
      return connection.register(id, live.action, () => {
        const reads = connection.stateOf(records.readsByConnection);
        reads.onSkipped = queries.onSkipped;
        reads.startFlowControl();
        return live.open();
      });
    });
    dispatcher.onRegistration(MessageType.Find, (connection, message) => {
      const { id, selector, query } = decodeFind(message, limits);
      const find = new Find(this.#queriesOf(connection), id, selector, parse(query, selector, limits));
      return connection.register(id, find.action, () => find.open());
    });
    dispatcher.on(MessageType.UpdateQuery, (connection, message) => this.#onUpdate(connection, message));
  }

  #queriesOf(connection: Connection): ConnectionQueries {
    // Until the first query, a change is not even offered to the engine.
    this.#records.queries = this.engine;
    return connection.stateOf(this.#queries);
  }

  #onUpdate(connection: Connection, message: MessageReader): Wait {
    const { id, queryId, query, hasRows } = decodeUpdateQuery(message);
    const live = connection.registrations.get(queryId);
    if (!(live instanceof LiveQuery)) throw new MillraceError('NOT_FOUND', `No query is open under the id ${queryId}`);
    if (!hasRows) live.resend();
    const parsed = parse(query, live.action.name, connection.limits);
    return after(connection.access.check(live.action), () => {
      if (connection.registrations.get(queryId) === live) live.update(id, parsed);
    });
  }
}

function parse(query: Uint8Array, selector: string, limits: Limits): ParsedQuery {
  try {
    return parseQuery(query, limits);
  } catch (error) {
    throw withTopic(selector, error);
  }
}
