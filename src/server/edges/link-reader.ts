import type { RecordState } from '../backbone/record-state.ts';
import type { RecordBackbone } from '../backbone/records.ts';
import type { Attachment } from '../connection/connection.ts';
import { ReadPacer, type Read } from '../connection/read-pacer.ts';
import { OwedNames } from '../records/owed-names.ts';
import { sendSnapshot } from '../records/states.ts';
import type { Wait } from '../support/wait.ts';
import type { EdgeLink } from './edge-link.ts';

/** A link as a reader of records: paces what the edge asks for, and makes good the changes that a slow link was spared. */
export class LinkReader implements Attachment {
  readonly pacer: ReadPacer;
  readonly #link: EdgeLink;
  readonly #backbone: RecordBackbone;
  readonly #owed: OwedNames;

  constructor(link: EdgeLink, backbone: RecordBackbone) {
    this.#link = link;
    this.#backbone = backbone;
    this.#owed = new OwedNames(link.connection);
    this.pacer = new ReadPacer(link.connection, (count) => this.#owed.take(count).map((name) => this.#refresh(name)));
  }

  add<T>(read: Read<T>): Wait {
    this.pacer.add(read);
    return this.pacer.backpressure();
  }

  onDrained(skipped: readonly string[]): void {
    if (this.#owed.add(skipped)) this.pacer.onDrained();
  }

  release(): void {
    this.pacer.stop();
  }

  #refresh(name: string): Read<RecordState> {
    const { connection } = this.#link;
    return {
      isWanted: true,
      fetch: (done) => this.#backbone.read(name, done),
      send: (state) => sendSnapshot(connection, name, state),
      // The edge's copy is now out of date, so it must start again.
      fail: ({ message }) => connection.close('slowReader', `The link fell behind. ${message}`),
    };
  }
}
