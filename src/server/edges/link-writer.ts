import { MillraceError } from '../../protocol/errors.ts';
import type { MessageReader } from '../../protocol/message-reader.ts';
import { checkName } from '../../protocol/names.ts';
import { RecordMessage, type Condition, type WriteType } from '../../protocol/records.ts';
import { SessionMessage, type User } from '../../protocol/session.ts';
import type { Access } from '../access/access.ts';
import type { RecordState } from '../backbone/record-state.ts';
import type { Author, Write } from '../backbone/records.ts';
import { compose } from '../connection/compose.ts';
import type { Attachment } from '../connection/connection.ts';
import { pooledCopy } from '../support/pooled-copy.ts';
import type { EdgeLink } from './edge-link.ts';
import type { Speaker } from './speaker.ts';

const TYPES: readonly number[] = [RecordMessage.Put, RecordMessage.Patch, RecordMessage.Delete];

interface RelayedWrite extends Write {
  /** The id of the `Request` that brought it. */
  readonly request: number;
}

/**
 * A link as a source of writes. Each keeps its client's identity and numbers, so the store counts it once whichever way
 * it comes. The edge bounds how much is unanswered.
 */
export class LinkWriter implements Attachment {
  readonly link: EdgeLink;
  /** The bytes of the conflicts sent since the link last wrote all it had. */
  conflictBytes = 0;
  readonly #authors = new WeakMap<Speaker, RemoteAuthor>();

  constructor(link: EdgeLink) {
    this.link = link;
  }

  writeIn(message: MessageReader, request: number): RelayedWrite {
    const write: RelayedWrite = {
      request,
      author: this.#authorOf(this.link.speakerIn(message)),
      type: message.uint() as WriteType,
      id: message.uint(),
      name: message.string(),
      previous: message.uint(),
      epoch: message.uint(),
      age: message.uint(),
      condition: message.uint() as Condition,
      expected: message.uint(),
      body: pooledCopy(message.bytes, message.position, message.end),
    };
    checkName(write.name, this.link.connection.limits);
    if (write.type === RecordMessage.Put) message.skip();
    if (!TYPES.includes(write.type) || (write.type !== RecordMessage.Patch && message.hasMore)) {
      throw new MillraceError('INVALID_MESSAGE', 'The fields of the write do not fit its type', { topic: write.name });
    }
    return write;
  }

  onDrained(): void {
    this.conflictBytes = 0;
  }

  #authorOf(speaker: Speaker): RemoteAuthor {
    let author = this.#authors.get(speaker);
    if (!author) this.#authors.set(speaker, (author = new RemoteAuthor(this, speaker)));
    return author;
  }
}

class RemoteAuthor implements Author {
  readonly user: User;
  readonly clientId: string;
  readonly writer: string;
  readonly seed: number;
  readonly #owner: LinkWriter;
  readonly #speaker: Speaker;
  /** The requests that the next confirmation stands for. They go in one message, so that a break cannot part them. */
  readonly #covered: number[] = [];

  constructor(owner: LinkWriter, speaker: Speaker) {
    // It is stored with the record, in twelve bytes.
    if (!/^[\w-]{16}$/.test(speaker.writer ?? '')) {
      throw new MillraceError('INVALID_MESSAGE', 'The client was not introduced as a writer');
    }
    this.#owner = owner;
    this.#speaker = speaker;
    this.user = speaker.user;
    this.clientId = speaker.clientId;
    this.writer = speaker.writer!;
    this.seed = speaker.seed;
  }

  get access(): Access {
    return this.#speaker.access;
  }

  onApplied({ request }: RelayedWrite, version: number, isCovered: boolean): void {
    if (isCovered) return void this.#covered.push(request);
    const answer = compose(SessionMessage.Ok).uint(request).uint(version);
    for (const earlier of this.#covered) answer.uint(earlier);
    this.#covered.length = 0;
    this.#owner.link.send(answer.end().span());
  }

  /** Many large conflicts at once would make a slow reader of the link, so the rest are left to be sent again. */
  onConflict(write: RelayedWrite, { version, stamp, value }: RecordState): void {
    const owner = this.#owner;
    const { connection } = owner.link;
    const mostBytes = connection.limits.unsentBytes / 4;
    if (owner.conflictBytes > mostBytes) return this.onSkipped(write);
    const answer = compose(RecordMessage.Conflict).uint(write.request).uint(version).uint(stamp);
    owner.conflictBytes += owner.link.send((value ? answer.encoded(value) : answer).end().span());
    if (owner.conflictBytes > mostBytes) connection.notifyWhenDrained();
  }

  onSkipped({ request }: RelayedWrite): void {
    this.#owner.link.signal(RecordMessage.Skipped, request);
  }

  onRefused({ request }: RelayedWrite, error: unknown): void {
    this.#owner.link.fail(request, error);
  }
}
