import assert from 'node:assert/strict';
import { afterTest } from '../support/cleanup.js';

describe('a value that arrives as another type', () => {
  it('is warned of once for each type, unless it only holds bytes', async () => {
    // A copy of the module, which has not warned of anything yet.
    const { ValueEncoder } = await import('../../dist/protocol/value-encoder.js?unwarned');
    const [{ warn }, warnings] = [console, []];
    afterTest(() => (console.warn = warn));
    console.warn = (text) => warnings.push(/each (\w+) in a value arrives as ([\w ]+)/.exec(text).slice(1).join());
    const bytes = [Buffer.of(1), Uint8ClampedArray.of(1), new ArrayBuffer(1), new DataView(new ArrayBuffer(1))];
    const changed = [new TypeError('no'), /a/, Float32Array.of(0.5), Int8Array.of(-1)];
    new ValueEncoder().encode({ bytes, changed, again: changed });
    assert.deepEqual(warnings, ['Error,a list', 'RegExp,a list', 'Float32Array,bytes', 'Int8Array,bytes']);
  });
});
