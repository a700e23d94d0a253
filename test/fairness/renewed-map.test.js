import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';

const MODULE = new URL('../../dist/server/support/renewed-map.js', import.meta.url);

/** Passes 80 MB through a map that is in the old generation, eight entries at a time, and prints what stays behind. */
const SCRIPT = `
  import { RenewedMap } from '${MODULE}';
  const map = new RenewedMap();
  gc();
  gc();
  const before = process.memoryUsage().heapUsed;
  for (let id = 0; id < 10_000; id++) {
    map.set(id, new Array(1000).fill(id));
    if (id >= 8 && (map.get(id - 8)[0] !== id - 8 || !map.delete(id - 8))) throw new Error('An entry is lost');
    if (id % 200 === 0) gc({ type: 'minor' });
  }
  gc({ type: 'minor' });
  console.log(process.memoryUsage().heapUsed - before);
`;

describe('a renewed map', () => {
  it('lets collections of the young generation free the entries that it has held', () => {
    const flags = ['--expose-gc', '--no-allocation-site-pretenuring', '--input-type=module'];
    const keptBytes = Number(execFileSync(process.execPath, [...flags, '--eval', SCRIPT]));
    assert.ok(keptBytes < 4_000_000, `${keptBytes} bytes are left`);
  });
});
