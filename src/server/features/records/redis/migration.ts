// Migrates the records in Redis from format 1 to format 2. Nothing else differs between the two.
//
// The stored format is "1-to-2" meanwhile, which nodes of format 1 refuse, and which makes every newer node run the
// migration before it joins. Each record moves in one step that also deletes its old key, so a node may die at any
// point, and several may work at once.

import { setTimeout as sleep } from 'node:timers/promises';
import type { Bus } from '../../../adapters/redis/bus.ts';
import type { LeaseLog, Migration } from '../../../adapters/redis/lease.ts';
import { InputWriter, type Parts } from '../../../adapters/redis/parts.ts';
import { defineKeyedScript } from '../../../adapters/redis/scripts.ts';
import { decodeFormat1Entry, type Format1Entry } from '../format-1.ts';
import { RecordValue } from '../value/record-value.ts';
import { encodeEntry, isLarge, writeLastWrites } from './layout.ts';
import { GENERATIONS_LUA } from './write-generations.ts';

const MIGRATE = defineKeyedScript(new URL('lua/migrate.lua', import.meta.url), {
  prelude: GENERATIONS_LUA,
});

const SLICE_KEYS = 500;
const SLICE_BYTES = 2 * 1024 * 1024;
/** The length of a lease in format 1. A node that is alive renews it every second. */
const LEASE_MS = 7000;
const LEASE_POLL_MS = 200;
const NOTHING = Buffer.alloc(0);
/** Goes before the bytes of an entry that cannot be decoded, so that it cannot be in format 2 either. */
const DAMAGED = Buffer.from('damaged:');

export function migrationOf(bus: Bus, repeatMs: number, log: LeaseLog): Migration {
  return (format) =>
    format === '1' || format === '1-to-2' ? new Format1Migration(bus, repeatMs, log).run() : undefined;
}

class Format1Migration {
  readonly #bus: Bus;
  readonly #repeatMs: number;
  readonly #log: LeaseLog;
  readonly #input = new InputWriter();

  constructor(bus: Bus, repeatMs: number, log: LeaseLog) {
    this.#bus = bus;
    this.#repeatMs = repeatMs;
    this.#log = log;
  }

  async *run(): AsyncGenerator<void> {
    yield* this.#begin();
    this.#log.info('Migrating the records in Redis to format 2');
    for (let cursor = '0'; cursor !== '';) {
      const slice = await this.#step('read', (input) =>
        input.text(cursor).text(`${SLICE_KEYS}`).text(`${SLICE_BYTES}`),
      );
      cursor = slice.text();
      if (slice.hasMore) await this.#step('move', (input) => this.#writeMoves(input, slice));
      yield;
    }
    await this.#step('finish');
  }

  /** A lease does not show whether its node is alive or has just died, so this waits until it is renewed or ends. */
  async *#begin(): AsyncGenerator<void> {
    const tryBegin = async (deadLease: number): Promise<number> =>
      (await this.#step('begin', (input) => input.text(`${deadLease}`))).number();
    const first = await tryBegin(0);
    if (first > 0)
      this.#log.info('Waiting up to %d ms to see whether a node of an earlier release is running', LEASE_MS);
    const endsAt = performance.now() + LEASE_MS;
    for (let latest = first; latest > 0;) {
      if (latest > first) {
        throw new Error(
          'nodes of an earlier release are using it, and this release stores records in another format. ' +
            'Stop all of them, then start again: the data is migrated at the start',
        );
      }
      await sleep(LEASE_POLL_MS);
      latest = await tryBegin(performance.now() > endsAt ? first : 0);
      yield;
    }
  }

  #writeMoves(input: InputWriter, slice: Parts): void {
    input.text(`${this.#repeatMs}`);
    while (slice.hasMore) {
      const [key, bytes] = [slice.text(), slice.bytes()];
      const name = key.slice(key.indexOf('}:record:') + '}:record:'.length);
      const old = decodedUnlessDamaged(bytes);
      let entry: Buffer = old ? NOTHING : Buffer.concat([DAMAGED, bytes]);
      if (old?.value) entry = encodeEntry({ ...old, value: new RecordValue(old.value), expiresAt: 0 }, true);
      // Format 1 dropped a deleted record's last writes after `repeatMs`, and those of others up to `forgottenAt`.
      const spanMs = Math.max(0, Math.min(this.#repeatMs, Date.now() - (old?.forgottenAt || 0)));
      input.text(key).text(name).bytes(entry);
      input.bytes(isLarge(entry) ? old!.value! : NOTHING).text(`${spanMs}`);
      const start = input.beginPart();
      writeLastWrites(input, name, old?.lastWrites ?? []);
      input.endPart(start);
    }
  }

  async #step(name: string, writeInput?: (input: InputWriter) => void): Promise<Parts> {
    const input = this.#input.text(this.#bus.keyPrefix).text(name);
    writeInput?.(input);
    const reply = await new Promise<Parts | undefined>((resolve) => this.#bus.call(MIGRATE, [], input.take(), resolve));
    if (!reply) throw new Error('the connection was lost during the migration');
    return reply;
  }
}

function decodedUnlessDamaged(bytes: Buffer): Format1Entry | undefined {
  try {
    return decodeFormat1Entry(bytes);
  } catch {
    return undefined;
  }
}
