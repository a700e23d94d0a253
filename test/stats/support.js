import assert from 'node:assert/strict';

/** The samples at a node's /metrics, by name and labels as they are written there. */
export async function scrape({ url }, token) {
  const headers = token ? { authorization: `Bearer ${token}` } : {};
  const response = await fetch(`${url.replace(/^ws/, 'http')}/metrics`, { headers });
  assert.equal(response.status, 200);
  const samples = (await response.text()).matchAll(/^(\w\S*) (\S+)$/gm);
  return Object.fromEntries([...samples].map(([, series, value]) => [series, Number(value)]));
}
