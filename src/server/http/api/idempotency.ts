import { createHash, type Hash } from 'node:crypto';
import { MillraceError } from '../../../protocol/errors.ts';
import { FIRST_FINGERPRINT } from '../../features/records/last-write.ts';
import type { RequestHead } from '../request.ts';

/** The IETF's draft puts the key in quotes, and most clients do not. */
const KEY = /^(?:"([ !#-~]{1,255})"|([!#-~][ -~]{0,254}))$/;

/**
 * A request's `Idempotency-Key`. The user and the key together count as a writer of their own, who makes one write with
 * `writeId` and `epoch`. A second request is then a repeat, which the store recognises by that writer's last write, as
 * it does after a client's reconnect.
 */
export class Idempotency {
  readonly key: string;
  readonly writeId = 1;
  readonly #request: Hash;
  #epoch: number | undefined;

  private constructor(key: string, { method, url, headers }: RequestHead) {
    this.key = key;
    // The path is left out, since it only names the record, and a proxy may change it.
    const query = /\?.*/.exec(url)?.[0];
    this.#request = createHash('sha256').update(
      JSON.stringify([method, query, headers['if-match'], headers['if-none-match']]),
    );
  }

  /** Nothing for a request that has no key, or only reads. Throws if the header is malformed. */
  static of(request: RequestHead): Idempotency | undefined {
    const header = request.headers['idempotency-key'];
    if (header === undefined || request.method === 'GET' || request.method === 'HEAD') return undefined;
    const [, quoted, bare] = KEY.exec(String(header)) ?? [];
    const key = quoted ?? bare;
    if (key) return new Idempotency(key, request);
    throw new MillraceError('INVALID_OPTION', 'The Idempotency-Key must be 1 to 255 printable ASCII characters');
  }

  /** The request's fingerprint, by which a key that is used for another request is refused. Read it after the body. */
  get epoch(): number {
    return (this.#epoch ??= FIRST_FINGERPRINT + this.#request.digest().readUIntBE(0, 6));
  }

  addBody(body: Buffer): void {
    this.#request.update(body);
  }

  /** For `Connection.writerKey`. It begins with a character that no client's id has. */
  writerKeyFor(userId: string | undefined): string {
    return JSON.stringify([userId, this.key]);
  }
}
