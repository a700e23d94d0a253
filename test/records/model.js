// What patches mean, as plainly as it can be said: on a deep copy, and apart from the engine so that each checks the other.
import { isDeepStrictEqual } from 'node:util';

const isObject = (value) => value?.__proto__ === Object.prototype;
const isIndex = (step) => String(step) === String(Math.abs(Math.trunc(Number(step))));
const refusal = (code) => Object.assign(new Error(code), { code });

function child(value, step) {
  if (Array.isArray(value)) return isIndex(step) ? value[step] : undefined;
  return isObject(value) && Object.hasOwn(value, step) ? value[step] : undefined;
}

/** `value` with `part` at `path`, or without what is there if `part` is undefined. */
function put(value, path, part) {
  if (path.length === 0) return part;
  const [step, ...rest] = path;
  const parent = value === undefined ? (typeof step === 'number' ? [] : {}) : value;
  const fits = Array.isArray(parent) ? isIndex(step) && step <= parent.length : isObject(parent);
  if (!fits) throw refusal('INVALID_VALUE');
  const next = put(child(parent, step), rest, part);
  if (next !== undefined) parent[step] = next;
  else if (Array.isArray(parent)) parent.splice(Number(step), 1);
  else delete parent[step];
  return parent;
}

function holds(test, current) {
  if ('exists' in test) return test.exists === (current !== undefined);
  if ('value' in test) return isDeepStrictEqual(current, test.value);
  return Array.isArray(current) && current.some((item) => isDeepStrictEqual(item, test.contains));
}

function applyOne(value, operation) {
  const { op, path, item, by, index } = operation;
  const current = path.reduce(child, value);
  if (op === 'set') return put(value, path, operation.value);
  if (op === 'remove') return current === undefined ? value : put(value, path, undefined);
  if (op === 'test') {
    if (!holds(operation, current)) throw refusal('CONFLICT');
    return value;
  }
  if (current !== undefined && !(op === 'increment' ? typeof current === 'number' : Array.isArray(current))) {
    throw refusal('INVALID_VALUE');
  }
  if (op === 'increment') return put(value, path, (current ?? 0) + by);
  if (op === 'insert') return put(value, path, (current ?? []).toSpliced(Math.max(0, index ?? Infinity), 0, item));
  const kept = current?.filter((each) => !isDeepStrictEqual(each, item));
  return kept ? put(value, path, kept) : value;
}

/** The result of a patch whose paths are arrays. Throws an error with the `code` that it should be refused with. */
export function modelPatch(value, operations) {
  return operations.reduce((result, operation) => applyOne(result, structuredClone(operation)), structuredClone(value));
}
