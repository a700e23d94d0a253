import assert from 'node:assert/strict';
import { isEqual } from '../../dist/protocol/immutable.js';
import { decodeValue } from '../../dist/protocol/values.js';
import { ByteComparer } from '../../dist/server/features/records/value/byte-comparer.js';
import { wholeSpan } from '../../dist/server/features/records/value/rope.js';
import { atOnce } from '../../dist/server/support/slices.js';

const SCALARS = `
  c0 c2 c3 00 01 ff cc01 ccff cd0001 d0ff d1ffff d2ffffffff ce00000001 d3ffffffffffffffff cf0000000000000001
  cfffffffffffffffff cf1000000000000000 d31000000000000000 cf1000000000000001 cb43b0000000000000 cf0020000000000000
  cb4340000000000000 ca3f800000 cb3ff0000000000000 cb8000000000000000 cb7ff8000000000000 ca7fc00000 a0 a161 d90161
  a162 c40161 c5000161 c400 d6ff00000001 d7ff0000000000000001 d6ff00000002
`.match(/\w+/g);
const FEW = ['01', 'cc01', '02', '80', '90', '81a16101', '82a16102a16101', '9101'];
const KEYS = ['a161', 'd90161', 'a162'];
const ENTRIES = KEYS.flatMap((key) => FEW.map((value) => key + value));
const pairsOf = (parts) => parts.flatMap((first) => parts.map((second) => first + second));
const VALUES = [
  ...SCALARS,
  ...FEW,
  'de0000',
  'dc000101',
  '83a16101a16201a16102',
  '83a16102a16201a16101',
  ...ENTRIES.map((entry) => `81${entry}`),
  ...pairsOf(ENTRIES).map((entries) => `82${entries}`),
  ...pairsOf(FEW).map((items) => `92${items}`),
].map((hex) => Buffer.from(hex, 'hex'));

describe('comparing values as bytes', () => {
  it('agrees with comparing them decoded, however they are encoded', () => {
    const decoded = VALUES.map((bytes) => decodeValue(bytes));
    const all = Buffer.concat(VALUES);
    for (const [index, operand] of VALUES.entries()) {
      const found = atOnce(new ByteComparer(wholeSpan(operand)).search(wholeSpan(all)));
      const equal = [...decoded.keys()].filter((other) => isEqual(decoded[other], decoded[index]));
      assert.deepEqual(found, equal, operand.toString('hex'));
    }
  });
});
