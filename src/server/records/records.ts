import { MillraceError } from '../../protocol/errors.ts';
import type { MessageReader, Span } from '../../protocol/message-reader.ts';
import { checkName, checkSelector } from '../../protocol/names.ts';
import { Condition, NEVER, RecordMessage, type WriteType } from '../../protocol/records.ts';
import { NO_REPLY } from '../../protocol/session.ts';
import { valueTooLarge } from '../../protocol/values.ts';
import type { Action } from '../access/access.ts';
import type { RecordBackbone, RecordSink, Write } from '../backbone/records.ts';
import type { Config } from '../config/config.ts';
import { Audiences, type Member } from '../connection/audiences.ts';
import type { Connection } from '../connection/connection.ts';
import type { Handler } from '../connection/dispatcher.ts';
import type { WriteLoad } from '../connection/write-backlog.ts';
import type { FanOut } from '../core/fan-out.ts';
import type { NodeParts } from '../node-parts.ts';
import { pooledCopy } from '../support/pooled-copy.ts';
import { after, type Wait } from '../support/wait.ts';
import { ConnectionAuthor } from './author.ts';
import { OpenRecord, Watch } from './holdings.ts';
import { GetQuery, ListQuery } from './queries.ts';
import { Reader } from './reader.ts';

/** The fields that all writes start with. */
const WRITE_FIELDS = 7;

type ReadHandler = (reader: Reader, message: MessageReader) => Wait;

/** Records: takes clients' reads and writes to the backbone, and its changes to those who hold the records. */
export class Records implements RecordSink {
  readonly audiences: Audiences;
  readonly #backbone: RecordBackbone;
  readonly #fanOut: FanOut;
  readonly #config: Config;
  readonly #load: WriteLoad = { bytes: 0 };
  readonly #authors = { attach: (connection: Connection) => this.#authorFor(connection) };
  readonly #readers = { attach: (connection: Connection) => new Reader(connection, this.#backbone) };

  constructor({ backbone, fanOut, config, dispatcher }: NodeParts) {
    this.#backbone = backbone.records;
    this.#fanOut = fanOut;
    this.#config = config;
    this.audiences = new Audiences(fanOut, backbone.records);
    backbone.records.deliverTo(this);

    for (const type of [RecordMessage.Put, RecordMessage.Patch, RecordMessage.Delete]) {
      dispatcher.on(type, (connection, message, fieldCount) => this.#onWrite(connection, type, message, fieldCount));
    }
    const paced =
      (handler: ReadHandler): Handler =>
      (connection, message) => {
        const reader = connection.attachment(this.#readers);
        return after(handler(reader, message), () => reader.pacer.backpressure());
      };
    const onHold = (type: number, handler: ReadHandler): void => dispatcher.onRegistration(type, paced(handler));
    const onRead = (type: number, handler: ReadHandler): void => dispatcher.on(type, paced(handler));
    onHold(RecordMessage.Open, (reader, message) => this.#onOpen(reader, message));
    onHold(RecordMessage.Watch, (reader, message) => this.#onWatch(reader, message));
    onRead(RecordMessage.Get, (reader, message) => new GetQuery(reader, message.uint(), this.#nameIn(message)).start());
    onRead(RecordMessage.List, (reader, message) => this.#onList(reader, message));
    onRead(RecordMessage.Refresh, (reader, message) => reader.refresh(this.#nameIn(message)));
  }

  deliver(name: string, changes: Span): void {
    const route = this.audiences.route(name);
    if (route.length === 0) return;
    if (this.#config.topics.settingsOf(name).conflate) this.#fanOut.publishConflatable(route, changes);
    else this.#fanOut.publish(route, changes);
  }

  /** An HTTP request sends its write once. Only a backbone that has to reach Redis or an origin may send it again. */
  #authorFor(connection: Connection): ConnectionAuthor {
    const { redis, upstream } = this.#config;
    return new ConnectionAuthor(connection, this.#load, connection.arrival.isHttp === true && !redis && !upstream);
  }

  #onWrite(connection: Connection, type: WriteType, message: MessageReader, fieldCount: number): Wait {
    const author = connection.attachment(this.#authors);
    const write: Write = {
      author,
      type,
      id: message.uint(),
      name: this.#nameIn(message),
      previous: message.uint(),
      epoch: message.uint(),
      age: message.uint(),
      condition: message.uint() as Condition,
      expected: message.uint(),
      body: pooledCopy(message.bytes, message.position, message.end),
    };
    const hasRightBody =
      type === RecordMessage.Patch || fieldCount === WRITE_FIELDS + (type === RecordMessage.Put ? 1 : 0);
    if (!hasRightBody || write.id === NO_REPLY || write.condition > Condition.Stamp) {
      throw new MillraceError('INVALID_MESSAGE', 'The fields of the write do not fit its type', { topic: write.name });
    }
    const { valueBytes } = this.#config.limits;
    if (type === RecordMessage.Put && write.body.length > valueBytes) throw valueTooLarge(valueBytes, write.name);
    this.#backbone.write(write);
    return author.count(write);
  }

  #onOpen(reader: Reader, message: MessageReader): Wait {
    const id = message.uint();
    const name = this.#nameIn(message);
    return this.#hold(reader, name, new OpenRecord(reader, id, message.hasMore ? message.uint() : NEVER));
  }

  #onWatch(reader: Reader, message: MessageReader): Wait {
    const id = message.uint();
    const selector = this.#selectorIn(message);
    return this.#hold(reader, selector, new Watch(reader, id, message.hasMore && message.value() === true));
  }

  #hold(reader: Reader, name: string, member: Member): Wait {
    const action: Action = { verb: 'read', kind: 'record', name };
    return reader.connection.register(member.id, action, () => {
      reader.onJoin(this.audiences.join(action, member));
      return member;
    });
  }

  #onList(reader: Reader, message: MessageReader): Wait {
    const id = message.uint();
    const selector = this.#selectorIn(message);
    const limit = message.uint() || Infinity;
    return new ListQuery(reader, id, selector, limit, message.hasMore ? this.#nameIn(message) : undefined).start();
  }

  #nameIn(message: MessageReader): string {
    const name = message.string();
    checkName(name, this.#config.limits);
    return name;
  }

  #selectorIn(message: MessageReader): string {
    const selector = message.string();
    checkSelector(selector, this.#config.limits);
    return selector;
  }
}
