// The store is tested below the public API too, because its contract is what every adapter builds on.
import { loggedTopicsOf } from '../../dist/server/features/records/log/change-log.js';
import { NO_ENTRY } from '../../dist/server/features/records/pipeline/store.js';
import { RecordValue } from '../../dist/server/features/records/value/record-value.js';
import { openStore } from '../../dist/server/node/local-store.js';
import { afterTest } from '../support/cleanup.js';

/** A store that is closed when the test ends, with what it logs in `logs`. */
export async function open(options) {
  const logs = [];
  const log = { warn: (message) => logs.push(message), error: (message) => logs.push(message) };
  const { records: store } = await openStore({ isPersistent: () => true, repeatMs: 3_600_000, log, ...options });
  afterTest(() => store.close());
  return Object.assign(store, { logs });
}

let stamps = 0;

/** A record's state as a write would leave it. Without `value` it is deleted. */
export function entry(value, { version = 1, expiresAt = 0 } = {}) {
  if (value === undefined) return NO_ENTRY;
  return { version, stamp: ++stamps, value: new RecordValue(Buffer.from(value)), expiresAt };
}

/** What all stores have of an entry, in a form that can be compared. */
export function plain({ version, stamp, value, expiresAt }) {
  return { version, stamp, value: value && Buffer.from(value.bytes), expiresAt };
}

/** The fields of an update that log its change to `next`. */
export const logging = (next) => ({ logged: [{ entry: next, baseStamp: 0, user: 'ada', isExpired: false }] });

/** The names of the changes that a store has logged under the first of its `topics`, in order. */
export async function loggedNames(store, topics) {
  const { blocks } = await store.changeLog.read({ after: [[loggedTopicsOf(topics)[0], 0]], bytes: 2 ** 30 });
  return blocks[0].flatMap(({ changes }) => namesOf(changes));
}

export const writerId = (name) => String(name).padEnd(16, '_');
export const lastWrite = (writer, id = 1) => ({
  writerId: writerId(writer),
  id,
  version: id + 1,
  epoch: 3,
  refusedId: 0,
});

export function lastWriteOf(store, name, writer) {
  return store.lastWriteOf({ name, writer: { writerId: writerId(writer) } }, store.peek(name));
}

export function updateOf(store, [name, next, fields]) {
  return { name, base: store.peek(name), next, writes: [], lastWrites: next ? [lastWrite('ada')] : [], ...fields };
}

/** Makes a commit of each `[name, entry, other fields]`, all in one call, and gives the outcomes. */
export function commit(store, updates) {
  const commits = updates.map((update) => [updateOf(store, update)]);
  return new Promise((done) => store.commit(commits, done));
}

export function scan(store, options) {
  const everything = { selector: '**', withValues: true, names: 1000, bytes: Infinity };
  return new Promise((done) => store.scan({ ...everything, ...options }, done));
}

/** The records of all pages of a scan. */
export async function scanAll(store, options) {
  const records = [];
  let after;
  do {
    const page = await scan(store, { ...options, after });
    records.push(...page.records);
    after = page.cursor;
  } while (after !== undefined);
  return records;
}

export const namesOf = (records) => records.map(({ name }) => name);
