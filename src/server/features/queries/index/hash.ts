import { isList } from '../../../../protocol/immutable.ts';
import { canonicalText } from '../../../../protocol/value-order.ts';
import type { Value } from '../../../../protocol/values.ts';
import { hashOf, hashOfBytes, mix } from '../../records/value/steps.ts';

const [TEXT, INTEGER, LIST, OBJECT] = ['text', 'integer', 'list', 'object'].map(hashOf) as [
  number,
  number,
  number,
  number,
];

/** 32 bits, which are the same for values that `compareValues` calls equal. They differ from one process to the next. */
export function hashOfValue(value: Value | undefined): number {
  if (typeof value === 'string') return hashOf(value) ^ TEXT;
  if (typeof value === 'bigint' && BigInt.asIntN(32, value) === value) return hashOfValue(Number(value));
  if (typeof value === 'number' && (value | 0) === value) return mix(mix(INTEGER, value), INTEGER);
  if (typeof value !== 'object' || value === null || value instanceof Date) return hashOf(canonicalText(value));
  if (value instanceof Uint8Array) return hashOfBytes(value, 0, value.length, 1);
  let hash = isList(value) ? LIST : OBJECT;
  if (isList(value)) for (const item of value) hash = mix(mix(hash, hashOfValue(item)), LIST);
  // A sum does not depend on the order of the keys.
  else for (const key of Object.keys(value)) hash = (hash + mix(mix(hashOf(key), 1), hashOfValue(value[key]))) | 0;
  return mix(hash, OBJECT);
}
