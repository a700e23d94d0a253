import { hash, randomBytes } from 'node:crypto';
import { encodeDelete, encodePut, MessageType } from '../../../protocol/codec.generated.ts';
import { MillraceError } from '../../../protocol/errors.ts';
import { isFields } from '../../../protocol/immutable.ts';
import type { MessageReader } from '../../../protocol/message-reader.ts';
import type { MessageWriter } from '../../../protocol/message-writer.ts';
import { CONSUMERS, SINGLE_WILDCARD } from '../../../protocol/names.ts';
import { Condition } from '../../../protocol/records.ts';
import { decodeValue, encodeValue } from '../../../protocol/values.ts';
import { waitAtMost } from '../../support/timers.ts';
import type { RecordAdapter, RecordSnapshot, ScanPage } from '../records/adapter.ts';

const PAGE = { selector: CONSUMERS + SINGLE_WILDCARD, withValues: true, names: 500, bytes: 64 * 1024 };
/** Starts the ids of a standalone node's own leases, as opposed to those of its edges. */
const STANDALONE = 'standalone.';
/** How long a shutdown waits for its consumers' last positions to be stored. */
const SETTLE_MS = 1000;

/** A consumer is known by both, so a client can affect only the consumers of a selector that the rules allow it. */
export interface ConsumerKey {
  readonly name: string;
  readonly selector: string;
}

/** The value of a consumer's record. This is a stored format. */
export interface StoredConsumer extends ConsumerKey {
  /** All changes up to here have been handled. */
  readonly position: string;
  /** The client and the handle that were fed last. */
  readonly handle: string;
  /** While one is being fed: an id that no other lease has. */
  readonly lease: string | null;
  /** When the record was written, in milliseconds since 1970 by the clock of that node. */
  readonly time: number;
}

/** How a node acts on records in its own name. */
export interface OwnRequests {
  request(encode: (to: MessageWriter, id: number) => MessageWriter): Promise<MessageReader>;
  /** Runs `step` once the earlier steps with the same key are over. */
  runExclusive<T>(key: string, step: () => Promise<T>): Promise<T>;
}

/** Keeps each consumer as a record, which makes it as durable as the log, and the same on every node and edge. */
export class ConsumerStore {
  /** New at each start. */
  readonly #leasePrefix: string;
  #lastLease = 0;
  readonly #records: RecordAdapter;
  readonly #requests: OwnRequests;
  readonly #updates = new Set<Promise<unknown>>();

  constructor(records: RecordAdapter, requests: OwnRequests, isStandalone: boolean) {
    this.#leasePrefix = `${isStandalone ? STANDALONE : ''}${randomBytes(9).toString('base64url')}.`;
    this.#records = records;
    this.#requests = requests;
  }

  newLeaseId(): string {
    return this.#leasePrefix + ++this.#lastLease;
  }

  /** Whether the lease is one that this node, which stands alone, took before it was restarted. */
  isFromEarlierRun(lease: string): boolean {
    return [lease, this.#leasePrefix].every((id) => id.startsWith(STANDALONE)) && !lease.startsWith(this.#leasePrefix);
  }

  /**
   * Stores what `change` returns, if anything, and calls it again if the record has changed meanwhile. Resolves to what
   * was stored. One node's updates of a consumer take effect in the order of their calls.
   */
  update(
    key: ConsumerKey,
    change: (
      stored: StoredConsumer | undefined,
      stamp: number,
    ) => Promise<StoredConsumer | undefined> | StoredConsumer | undefined,
  ): Promise<StoredConsumer | undefined> {
    const name = recordNameOf(key);
    const update = this.#requests.runExclusive(name, async () => {
      for (;;) {
        const { stamp, value } = await resultOf<RecordSnapshot>((done) => this.#records.read(name, done));
        const next = await change(consumerIn(value), stamp);
        if (!next) return undefined;
        const bytes = Uint8Array.from(encodeValue(next));
        // The zeros say that the write depends on no other, and is sent for the first time.
        const answer = await this.#requests.request((to, id) =>
          encodePut(to, id, name, 0, 0, 0, Condition.Stamp, stamp, bytes),
        );
        if (answer.type === MessageType.Ok) return next;
      }
    });
    const forget = (): boolean => this.#updates.delete(update);
    this.#updates.add(update);
    update.then(forget, forget);
    return update;
  }

  async all(): Promise<StoredConsumer[]> {
    const consumers: StoredConsumer[] = [];
    let after: string | undefined;
    do {
      const page: ScanPage = await resultOf<ScanPage>((done) => this.#records.scan({ ...PAGE, after }, done));
      consumers.push(...page.records.flatMap(({ value }) => consumerIn(value) ?? []));
      after = page.cursor;
    } while (after !== undefined);
    return consumers;
  }

  async delete(key: ConsumerKey): Promise<void> {
    const name = recordNameOf(key);
    await this.#requests.runExclusive(name, () =>
      this.#requests.request((to, id) => encodeDelete(to, id, name, 0, 0, 0, Condition.None, 0)),
    );
  }

  /** Resolves when the updates that are under way have ended, or after `SETTLE_MS`. */
  settled(): Promise<void> {
    return waitAtMost(SETTLE_MS, (done) => void Promise.allSettled(this.#updates).then(done));
  }
}

function recordNameOf({ name, selector }: ConsumerKey): string {
  return CONSUMERS + hash('sha256', `${selector}\n${name}`, 'base64url').slice(0, 22);
}

/** An admin can write anything to the record, which then counts as no consumer. */
function consumerIn(value: Uint8Array | undefined): StoredConsumer | undefined {
  const fields = value && decodeValue(value);
  const isConsumer =
    isFields(fields) && ['name', 'selector', 'position'].every((key) => typeof fields[key] === 'string');
  return isConsumer ? (fields as unknown as StoredConsumer) : undefined;
}

async function resultOf<Result>(ask: (done: (result: Result | MillraceError) => void) => void): Promise<Result> {
  const result = await new Promise<Result | MillraceError>(ask);
  if (result instanceof MillraceError) throw result;
  return result;
}
