// The misbehaviours of one client that takes records, transactions and queries to their limits.
import { setTimeout as sleep } from 'node:timers/promises';
import { currentDialect, message, put, setFields, transact } from './dialects/millrace.ts';
import { arrange, Link, numbered } from './link.ts';
import { times, type Misbehaviour, type Stage } from './misbehaviour.ts';

/** The defaults of `limits.operations`, `transactionParts`, `queries` and `queryRows`. */
const MOST = { operations: 10_000, parts: 500, queries: 1000, rows: 10_000 };
/** A map of so many keys takes nearly 1 MiB, and a transaction may hold eight. */
const LARGE = { keys: 80_000, records: 8 };
const CONDITIONS = 50;
/** So long a client stays after its last answer, while the node refreshes its queries. */
const LINGER_MS = 500;

/** `count` of the keys of a map that has `keys`, spread evenly. */
function fieldsOf(count: number, keys: number, value: number): object {
  return Object.fromEntries(times(count, (index) => [`key-${100_000 + Math.floor((index * keys) / count)}`, value]));
}

const nameOf = (index: number) => `item/${index}`;

function store(stage: Stage, records: number, valueOf: (index: number) => object): Promise<Link> {
  return arrange(
    stage,
    numbered(records, (id, index) => put(id, nameOf(index), valueOf(index))),
  );
}

function storeMaps(stage: Stage, records: number, keys: number): Promise<Link> {
  const map = fieldsOf(keys, keys, 0);
  return store(stage, records, () => map);
}

/** Encodes `size` requests beforehand, and returns the function that sends them over one connection. */
function burst(stage: Stage, make: (id: number, index: number) => Buffer): () => Promise<void> {
  const requests = [...numbered(stage.size, make)];
  return () => new Link({ ...stage, dialect: currentDialect }, stage.outcome).ask(requests);
}

/** Each has as many operations as a transaction may, on records that together are as large as they may be. */
function transactions(records: number, keys: number): Misbehaviour {
  return async (stage) => {
    await storeMaps(stage, records, keys);
    return burst(stage, (id) => {
      const fields = fieldsOf(MOST.operations / records, keys, id % 128);
      return transact(
        id,
        times(records, (index) => [nameOf(index), fields]),
      );
    });
  };
}

export const wideTransactions = transactions(MOST.parts, (LARGE.records * LARGE.keys) / MOST.parts);
export const deepTransactions = transactions(LARGE.records, LARGE.keys);

function patches(operations: number): Misbehaviour {
  return async (stage) => {
    await storeMaps(stage, LARGE.records, LARGE.keys);
    return burst(stage, (id) => setFields(id, nameOf(id % LARGE.records), fieldsOf(operations, LARGE.keys, id % 128)));
  };
}

export const longPatches = patches(MOST.operations);
export const patchBacklog = patches(20);

export const writeBacklog: Misbehaviour = async (stage) =>
  burst(stage, (id, index) => put(id, nameOf(index), { text: 'w'.repeat(100) }));

export const readBacklog: Misbehaviour = async (stage) => {
  const records = 1000;
  await store(stage, records, () => ({ text: 'r'.repeat(10_000) }));
  return burst(stage, (id, index) => message('Get', id, nameOf(index % records)));
};

/** Every record meets every condition, so each write is tested against all of them. */
export const costlyFilters: Misbehaviour = async (stage) => {
  const records = 100;
  const valueOf = (serial: number) => Object.fromEntries(times(CONDITIONS, (field) => [`f${field}`, serial]));
  await store(stage, records, valueOf);
  const query = (id: number) => {
    const where = Object.fromEntries(times(CONDITIONS, (field) => [`f${field}`, { $nin: [-id, -id - field - 1] }]));
    return message('Query', id, 'item/*', { where, orderBy: ['f0'], limit: 10 });
  };
  await arrange({ ...stage, dialect: currentDialect }, numbered(MOST.queries, query));
  const write = burst(stage, (id, index) => put(id, nameOf(index % records), valueOf(records + index)));
  return () => write().then(() => sleep(LINGER_MS));
};

export const largeQueries: Misbehaviour = async (stage) => {
  await store(stage, MOST.rows + MOST.queries, (rank) => ({ rank }));
  return burst(stage, (id, offset) => message('Query', id, 'item/*', { orderBy: ['rank'], offset, limit: MOST.rows }));
};
