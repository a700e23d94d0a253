// Messages of docs/protocol.md. The dialect keeps to those of the first release, so that both builds get the same bytes.
import { Packr } from 'msgpackr';
import type { Dialect, Listener } from '../dialect.ts';

const SENT = {
  Hello: 0x01,
  Emit: 0x11,
  Subscribe: 0x12,
  Open: 0x20,
  Watch: 0x21,
  Get: 0x22,
  Refresh: 0x24,
  Put: 0x25,
  Patch: 0x26,
  Transact: 0x2e,
  Provide: 0x30,
  Call: 0x31,
  Decline: 0x37,
  Join: 0x40,
  SetMeta: 0x41,
  WatchRoom: 0x43,
  Query: 0x74,
};
const RECEIVED = { Welcome: 0x02, Ok: 0x05, Fail: 0x06, Event: 0x10, Invoke: 0x33, Present: 0x45 };

/** The fields `previous` to `expected` of a write that has no condition. */
const PLAIN_WRITE = [0, 1, 0, 0, 0];
/** The fields `epoch` to `wantsHold` of a transaction, and `condition` to `ttl` of a part. */
const PLAIN_TRANSACTION = [1, 0, false];
const PLAIN_PART = [0, 0, 0];
const SET = 0;

const packr = new Packr({ useRecords: false, variableMapSize: true });

export function message(type: keyof typeof SENT, ...fields: unknown[]): Buffer {
  return messageOf(type, fields);
}

function messageOf(type: keyof typeof SENT, fields: readonly unknown[]): Buffer {
  const packed = fields.map((field) => packr.pack(field));
  const head = [];
  let size = packed.reduce((sum, { length }) => sum + length, 1);
  for (; size >= 0x80; size >>= 7) head.push(0x80 | (size & 0x7f));
  return Buffer.concat([Buffer.from([...head, size, SENT[type]]), ...packed]);
}

export function put(id: number, name: string, value: unknown): Buffer {
  return message('Put', id, name, ...PLAIN_WRITE, value);
}

export function setField(id: number, name: string, field: string, value: unknown): Buffer {
  return setFields(id, name, { [field]: value });
}

export function setFields(id: number, name: string, fields: object): Buffer {
  return messageOf('Patch', [id, name, ...PLAIN_WRITE, ...operationsOf(fields)]);
}

/** A transaction that sets some fields in each record. */
export function transact(id: number, patches: readonly (readonly [name: string, fields: object])[]): Buffer {
  const parts = patches.flatMap(([name, fields]) => {
    const operations = operationsOf(fields);
    return ['patch', name, ...PLAIN_PART, operations.length, ...operations];
  });
  return messageOf('Transact', [id, ...PLAIN_TRANSACTION, ...parts]);
}

function operationsOf(fields: object): unknown[] {
  return Object.entries(fields).flatMap(([field, value]) => [SET, [field], value as unknown]);
}

function read(payload: Buffer, listener: Listener): void {
  for (let at = 0; at < payload.length;) {
    let size = 0;
    for (let shift = 0, byte = 0x80; byte >= 0x80; shift += 7) size |= ((byte = payload[at++]!) & 0x7f) << shift;
    const [type, start] = [payload[at], at + 1];
    at += size;
    if (type === RECEIVED.Ok || type === RECEIVED.Welcome) listener.onAnswer(true);
    else if (type === RECEIVED.Fail) listener.onAnswer(false);
    else if (type === RECEIVED.Invoke) listener.onInvoke?.(fieldsIn(payload, start, at)[0] as number);
    else if (type === RECEIVED.Event || type === RECEIVED.Present)
      listener.onText?.(fieldsIn(payload, start, at).at(-1) as string);
  }
}

function fieldsIn(payload: Buffer, start: number, end: number): unknown[] {
  return packr.unpackMultiple(payload.subarray(start, end)) as unknown[];
}

export const rooms: NonNullable<Dialect['rooms']> = {
  watch: (id, room) => message('WatchRoom', id, room),
  join: (id, room, meta) => message('Join', id, room, meta),
  setMeta: (id, joinId, meta) => message('SetMeta', id, joinId, meta),
};

export const dialect: Dialect = {
  path: '/',
  subprotocol: 'millrace.v1',
  frames: 'binary',
  hello: message('Hello', {}),
  subscribe: (id, name) => message('Subscribe', id, name),
  publish: (id, name, text) => message('Emit', id, 0, name, text),
  replay: (id, name, replay) => message('Subscribe', id, name, { replay }),
  rooms,
  reader: (listener) => (payload) => read(payload, listener),
};

/** For a client of features that came after the first release. */
export const currentDialect: Dialect = {
  ...dialect,
  hello: message('Hello', { capabilities: ['transactions', 'queries'] }),
};
