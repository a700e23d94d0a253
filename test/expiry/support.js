import { until } from '../support/wait.js';

export const HOUR = 3_600_000;

/** Resolves once a `ttl` that was confirmed before the call is over. A cluster's clock may be a little off this one. */
export function passes(ttl) {
  const end = Date.now() + ttl + 10;
  return until(() => Date.now() > end, ttl + 10_000);
}

/** Watches all records, and collects the `versions` that each name goes through. */
export async function watchAll(client) {
  const versions = {};
  await client.records.watch('**', (_value, { name, version }) => (versions[name] ??= []).push(version)).ready;
  return { versions };
}
