import type { RecordState } from '../backbone/record-state.ts';
import type { RecordBackbone } from '../backbone/records.ts';
import type { Attachment } from '../connection/connection.ts';
import { ReadPacer, type Read } from '../connection/read-pacer.ts';
import { sendSnapshot } from '../records/states.ts';
import type { Wait } from '../support/wait.ts';
import type { EdgeLink } from './edge-link.ts';

/** The memory of one name that is owed. */
const OWED_BYTES = 64;

/** A link as a reader of records: paces what the edge asks for, and makes good the changes that a slow link was spared. */
export class LinkReader implements Attachment {
  readonly pacer: ReadPacer;
  readonly #link: EdgeLink;
  readonly #backbone: RecordBackbone;
  readonly #owed = new Set<string>();

  constructor(link: EdgeLink, backbone: RecordBackbone) {
    this.#link = link;
    this.#backbone = backbone;
    this.pacer = new ReadPacer(link.connection, (count) => this.#takeOwed(count));
  }

  add<T>(read: Read<T>): Wait {
    this.pacer.add(read);
    return this.pacer.backpressure();
  }

  onDrained(skipped: readonly string[]): void {
    const { connection } = this.#link;
    for (const name of skipped) this.#owed.add(name);
    if (this.#owed.size * OWED_BYTES > connection.limits.unsentBytes) connection.close('slowReader');
    else this.pacer.onDrained();
  }

  release(): void {
    this.pacer.stop();
  }

  #takeOwed(count: number): Read<RecordState>[] {
    const { connection } = this.#link;
    const reads: Read<RecordState>[] = [];
    for (const name of this.#owed) {
      if (reads.length === count) break;
      this.#owed.delete(name);
      reads.push({
        isWanted: true,
        fetch: (done) => this.#backbone.read(name, done),
        send: (state) => sendSnapshot(connection, name, state),
        // The edge's copy is now out of date, so it must start again.
        fail: ({ message }) => connection.close('slowReader', `The link fell behind. ${message}`),
      });
    }
    return reads;
  }
}
