import { open, range } from '../records/support.js';

export const add = (by) => [{ op: 'increment', path: 'balance', by }];
export const accountNames = (count) => range(count).map((index) => `accounts/${index}`);
export const totalOf = (values) => [...values].reduce((sum, value) => sum + (value?.balance ?? 0), 0);

/** Moves `amount` without reading anything. Accounts start at 0, so their total is always 0. */
export function move(client, from, to, amount = 1) {
  return client.transaction((tx) => {
    tx.patch(from, add(-amount));
    tx.patch(to, add(amount));
  });
}

/** The same, by reading both accounts and writing their new values. */
export function readAndMove(client, from, to, amount = 1) {
  return client.transaction(async (tx) => {
    const [source, target] = await Promise.all([tx.get(from), tx.get(to)]);
    tx.set(from, { ...source?.value, balance: (source?.value.balance ?? 0) - amount });
    tx.set(to, { ...target?.value, balance: (target?.value.balance ?? 0) + amount });
  });
}

/** Opens the accounts. Each call of a listener adds the total that the handles show to `totals`, and counts in `calls`. */
export async function audit(client, names) {
  const handles = await Promise.all(names.map((name) => open(client, name)));
  const audited = { handles, totals: new Set(), calls: 0, values: () => handles.map(({ value }) => value) };
  for (const handle of handles) {
    handle.subscribe(() => {
      audited.calls++;
      audited.totals.add(totalOf(audited.values()));
    });
  }
  return audited;
}

export async function storedValues(client, names) {
  return (await Promise.all(names.map((name) => client.records.get(name)))).map((record) => record?.value);
}
