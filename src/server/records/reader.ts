import type { MillraceError } from '../../protocol/errors.ts';
import { SelectorIndex } from '../../protocol/selector-index.ts';
import type { RecordState } from '../backbone/record-state.ts';
import type { RecordBackbone } from '../backbone/records.ts';
import type { Member } from '../connection/audiences.ts';
import type { Attachment, Connection } from '../connection/connection.ts';
import { ReadPacer, type Read } from '../connection/read-pacer.ts';
import { OwedNames } from './owed-names.ts';
import { sendSnapshot } from './states.ts';

/** A connection as a reader of records: paces what it asks for, and makes good the updates that it was spared. */
export class Reader implements Attachment {
  readonly connection: Connection;
  readonly backbone: RecordBackbone;
  readonly pacer: ReadPacer;
  readonly #owed: OwedNames;
  /** Its opens and watches. Only a connection that falls behind needs this, so it is made then. */
  #holdings: SelectorIndex<Set<Member>> | undefined;

  constructor(connection: Connection, backbone: RecordBackbone) {
    this.connection = connection;
    this.backbone = backbone;
    this.#owed = new OwedNames(connection);
    this.pacer = new ReadPacer(connection, (count) => this.#owed.take(count).map((name) => new Refresh(this, name)));
  }

  onJoin(member: Member): void {
    const members = this.#holdings?.get(member.action.name);
    if (members) members.add(member);
    else this.#holdings?.set(member.action.name, new Set([member]));
  }

  onLeave(member: Member): void {
    const members = this.#holdings?.get(member.action.name);
    if (members?.delete(member) && members.size === 0) this.#holdings?.delete(member.action.name);
  }

  /** Sends the current state of a record that the connection opens or watches. Any other name is ignored. */
  refresh(name: string): void {
    if (!this.#owed.has(name)) this.pacer.add(new Refresh(this, name));
  }

  holdersOf(name: string): Member[] {
    if (!this.#holdings) {
      this.#holdings = new SelectorIndex();
      for (const registration of this.connection.registrations.values()) {
        if (registration.action.kind === 'record' && registration.action.verb === 'read')
          this.onJoin(registration as Member);
      }
    }
    return this.#holdings.match(name).flatMap((members) => Array.from(members));
  }

  onDrained(skipped: readonly string[]): void {
    if (this.#owed.add(skipped)) this.pacer.onDrained();
  }

  release(): void {
    this.pacer.stop();
  }
}

class Refresh implements Read<RecordState> {
  readonly #reader: Reader;
  readonly #name: string;

  constructor(reader: Reader, name: string) {
    this.#reader = reader;
    this.#name = name;
  }

  get isWanted(): boolean {
    return this.#reader.holdersOf(this.#name).length > 0;
  }

  fetch(done: (result: RecordState | MillraceError) => void): void {
    this.#reader.backbone.read(this.#name, done);
  }

  send(state: RecordState): number {
    return sendSnapshot(this.#reader.connection, this.#name, state);
  }

  /** The copy is now out of date, so its holders must start again. */
  fail(error: MillraceError): void {
    for (const { id } of this.#reader.holdersOf(this.#name)) this.#reader.connection.revoke(id, error);
  }
}
