// An export is JSON Lines: a header, a line for each record and each event, and an end that counts those lines.

import { messageOf, MillraceError, quote } from '../../protocol/errors.ts';
import { BANS, checkName, isAdminName } from '../../protocol/names.ts';
import { MAX_TTL_MS } from '../../protocol/records.ts';
import { decodeValue } from '../../protocol/values.ts';
import { isUserId, USER_ID_FORM } from '../access/auth/user.ts';
import type { Limits } from '../config/limits.ts';
import { decodeBody, encodeBody } from '../features/history/stored-event.ts';
import { banIn } from '../features/logins/ban-list.ts';
import { InexactNumber, parseJson } from '../json/json-numbers.ts';
import { fromJson, toJson } from '../json/json-values.ts';
import type { PastEvent } from './history-access.ts';

const FORMAT = 1;
/** The data folder keeps a time in 48 bits. */
const MAX_TIME = 2 ** 48 - 1;

export interface ExportedRecord {
  readonly name: string;
  readonly version: number;
  readonly value: Uint8Array;
  /** In milliseconds since 1970, or 0 for never. */
  readonly expiresAt: number;
}

/** How many records and events were exported or imported. */
export interface Counts {
  records: number;
  events: number;
}

export const HEADER_LINE = `{"type":"millrace-export","format":${FORMAT}}\n`;

export function recordLine({ name, version, value, expiresAt }: ExportedRecord): string {
  const expiry = expiresAt ? `"expiresAt":${expiresAt},` : '';
  return `{"type":"record","name":${JSON.stringify(name)},"version":${version},${expiry}"value":${toJson(decodeValue(value))}}\n`;
}

export function eventLine({ name, time, body }: PastEvent): string {
  const { ttl, sender, data } = decodeBody(body);
  return `${JSON.stringify({ type: 'event', name, time, ttl, sender }).slice(0, -1)},"data":${toJson(decodeValue(data))}}\n`;
}

export function endLine(count: number): string {
  return `{"type":"end","count":${count}}\n`;
}

/** Takes the lines of an export in order, and throws at the first that is wrong or out of place. */
export class ExportReader {
  readonly #limits: Limits;
  #stage: 'header' | 'body' | 'ended' = 'header';
  #count = 0;

  constructor(limits: Limits) {
    this.#limits = limits;
  }

  /** Gives the line's record or event, if it has one. */
  read(text: string): ExportedRecord | PastEvent | undefined {
    if (this.#stage === 'ended') throw invalid('There is more after the end line: import one export at a time');
    if (this.#stage === 'header') return this.#readHeader(text);

    const line = parseLine(text);
    if (line.type === 'record') return this.#readRecord(line);
    if (line.type === 'event') return this.#readEvent(line);
    if (line.type !== 'end') throw invalid(`The "type" must be "record", "event" or "end", not ${show(line.type)}`);
    if (line.count !== this.#count) {
      const counts = `The "count" of the end line is ${show(line.count)}, but ${this.#count} came before it`;
      throw invalid(`${counts}: if lines were added or removed on purpose, correct it`);
    }
    this.#stage = 'ended';
    return undefined;
  }

  /** Call after the last line. Throws unless the export was complete. */
  finish(): void {
    if (this.#stage === 'header') throw invalid('The input is empty');
    if (this.#stage === 'body') throw invalid('The input has no end line, so it was cut short');
  }

  #readHeader(text: string): undefined {
    const { type, format } = parseLine(text);
    if (type !== 'millrace-export' || !isCount(format)) {
      throw invalid(`This is not a Millrace export, which starts with ${HEADER_LINE.trim()}`);
    }
    if (format > FORMAT) {
      throw invalid(`The export has format ${format}, and this release reads up to format ${FORMAT}: upgrade Millrace`);
    }
    this.#stage = 'body';
  }

  #readRecord({ name, version, value, expiresAt }: Record<string, unknown>): ExportedRecord {
    if (typeof name === 'string' && name.startsWith(BANS)) checkBan(name, value);
    else this.#checkName(name as string);
    if (!isCount(version)) throw invalid(`The "version" must be a whole number of 1 or more, not ${show(version)}`);
    if (expiresAt !== undefined && !(isCount(expiresAt) && expiresAt <= MAX_TIME)) {
      throw invalid(`The "expiresAt" must be whole milliseconds since 1970, not ${show(expiresAt)}`);
    }
    if (value === undefined) throw invalid('The record has no "value"');
    this.#count++;
    return { name: name as string, version, value: fromJson(value, this.#limits), expiresAt: expiresAt ?? 0 };
  }

  #readEvent({ name, time, ttl, sender, data }: Record<string, unknown>): PastEvent {
    this.#checkName(name as string);
    if (!isCount(time)) throw invalid(`The "time" must be whole milliseconds since 1970, not ${show(time)}`);
    checkTimeUnit('time', time);
    if (ttl !== undefined && !(isCount(ttl) && ttl <= MAX_TTL_MS)) {
      throw invalid(`The "ttl" must be whole milliseconds, up to ${MAX_TTL_MS}, not ${show(ttl)}`);
    }
    if (sender !== undefined && !isUserId(sender)) {
      throw invalid(`The "sender" must be a user's id, which is ${USER_ID_FORM}, not ${show(sender)}`);
    }
    if (data === undefined) throw invalid('The event has no "data"');
    this.#count++;
    const body = encodeBody({ sender, except: undefined, ttl, data: fromJson(data, this.#limits) });
    return { name: name as string, time, body };
  }

  #checkName(name: string): void {
    checkName(name, this.#limits);
    if (isAdminName(name)) throw invalid(`The name ${quote(name)} is reserved, and never stored`);
  }
}

function checkBan(name: string, value: unknown): void {
  if (!banIn(name, value)) throw invalid(`The name ${quote(name)} is reserved for the ban that it was exported with`);
}

/** Refuses milliseconds that fall in the early 1970s or after the year 5000, as a recent time in another unit does. */
function checkTimeUnit(field: string, time: number): void {
  const unit = time >= 1e14 ? 'microseconds' : time >= 1e8 && time < 1e11 ? 'seconds' : undefined;
  if (unit) throw invalid(`The "${field}" ${time} seems to be in ${unit}: it must be milliseconds since 1970`);
}

function parseLine(text: string): Record<string, unknown> {
  let line: unknown;
  try {
    line = parseJson(text);
  } catch (cause) {
    throw invalid(`This is not one whole JSON object on one line (${messageOf(cause)})`);
  }
  if (typeof line !== 'object' || line === null || Array.isArray(line)) {
    throw invalid('This is JSON but not an object, and an export has one object on each line');
  }
  return line as Record<string, unknown>;
}

function isCount(value: unknown): value is number {
  return Number.isSafeInteger(value) && (value as number) >= 1;
}

function show(field: unknown): string {
  if (typeof field === 'string') return quote(field);
  if (field instanceof InexactNumber) return quote(field.text);
  if (typeof field === 'number' || typeof field === 'boolean' || field === null) return String(field);
  return field === undefined ? 'missing' : 'an object or a list';
}

function invalid(message: string): MillraceError {
  return new MillraceError('INVALID_VALUE', message);
}
