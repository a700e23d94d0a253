// ETags, and the conditions of RFC 9110, section 13.

import { createHash, hash } from 'node:crypto';
import { MillraceError } from '../../../protocol/errors.ts';
import { decodeValue, encodeData } from '../../../protocol/values.ts';
import type { RecordSnapshot } from '../../features/records/adapter.ts';
import { toJson } from '../../json/json-values.ts';
import { jsonOf, type JsonText } from '../../json/json-writer.ts';
import { TranslationCache } from '../../json/translation-cache.ts';
import { inSlices, SLICE_BYTES, type Work } from '../../support/slices.ts';
import type { Reply, RequestHead } from '../request.ts';

const TAG = /^(?:W\/)?"([!#-+\--~]*)"$/;

type Tags = '*' | readonly string[];

interface TaggedJson {
  readonly json: JsonText;
  readonly tag: string;
}

/** Callers that poll mostly find a record as they left it. */
const lastRead = new TranslationCache<{ json: string; digest: string }>(1024 * 1024, ({ json }) => json.length);

/** The headers that identify a state of a record. */
export function versionHeaders(version: number, tag: string): Reply['headers'] {
  return { etag: `"${tag}"`, 'millrace-version': `${version}` };
}

/** A value as JSON, and its `tagOf`, from one pass over it. For large values, sockets take turns. */
export function jsonAndTagOf(version: number, value: Uint8Array, socket?: object): TaggedJson | Promise<TaggedJson> {
  if (value.length > SLICE_BYTES) return inSlices(value.length, largeJsonAndTagOf(version, value), socket);
  const { json, digest } = lastRead.of(value, jsonAndDigestOf);
  return { json, tag: tagOfHash(version, digest) };
}

function jsonAndDigestOf(encoded: Uint8Array): { json: string; digest: string } {
  const value = decodeValue(encoded);
  return { json: toJson(value), digest: digestOf(encodeData(value)) };
}

function* largeJsonAndTagOf(version: number, value: Uint8Array): Work<TaggedJson> {
  const hashed = createHash('sha256');
  const json = yield* jsonOf(value, hashed);
  return { json, tag: tagOfHash(version, hashed.digest('base64url')) };
}

/**
 * Hashes the value as this node encodes it, not the stored bytes. The origin stores the writer's bytes, such as another
 * language's float 1.0, while an edge of an earlier release decodes, patches and encodes its copy, and any edge's copy may
 * differ in the width of a header. All must give the same ETag.
 */
export async function tagOf(version: number, value: Uint8Array): Promise<string> {
  if (value.length > SLICE_BYTES) return (await jsonAndTagOf(version, value)).tag;
  return tagOfBytes(version, encodeData(decodeValue(value)));
}

/** The same as `tagOf` for bytes that this node would encode in the same way. */
export function tagOfBytes(version: number, bytes: Uint8Array): string {
  return tagOfHash(version, digestOf(bytes));
}

function digestOf(bytes: Uint8Array): string {
  return hash('sha256', bytes, 'base64url');
}

/** The version alone is not enough, since versions start again after a deletion. */
function tagOfHash(version: number, digest: string): string {
  return `${version}-${digest.slice(0, 16)}`;
}

/** A request's `If-Match` and `If-None-Match`. A bare version number in quotes serves as an ETag too. */
export class Preconditions {
  readonly #ifMatch: Tags | undefined;
  readonly #ifNoneMatch: Tags | undefined;

  constructor({ headers }: RequestHead) {
    this.#ifMatch = parseTags(headers['if-match'], 'If-Match');
    this.#ifNoneMatch = parseTags(headers['if-none-match'], 'If-None-Match');
  }

  get isEmpty(): boolean {
    return !this.#ifMatch && !this.#ifNoneMatch;
  }

  /** The version that the record must be at, if that is the only condition. The record then need not be read. */
  get version(): number | undefined {
    if (!this.#ifMatch) return this.#ifNoneMatch === '*' ? 0 : undefined;
    const [tag = '', ...others] = this.#ifMatch;
    return !this.#ifNoneMatch && others.length === 0 && /^(?:0|[1-9]\d{0,14})$/.test(tag) ? Number(tag) : undefined;
  }

  async passesIfMatch(state: RecordSnapshot): Promise<boolean> {
    return !this.#ifMatch || matchesAny(this.#ifMatch, state);
  }

  async passesIfNoneMatch(state: RecordSnapshot): Promise<boolean> {
    return !this.#ifNoneMatch || !(await matchesAny(this.#ifNoneMatch, state));
  }
}

async function matchesAny(tags: Tags, { version, value }: RecordSnapshot): Promise<boolean> {
  if (tags === '*') return value !== undefined;
  if (tags.includes(`${version}`)) return true;
  if (!value || !tags.some((tag) => tag.startsWith(`${version}-`))) return false;
  // Earlier releases give out the hash of the stored bytes. For most values both are the same, which saves decoding.
  return tags.includes(tagOfBytes(version, value)) || tags.includes(await tagOf(version, value));
}

/**
 * Parses a header. A weak ETag counts as a strong one, since a proxy that compresses weakens it for the same record.
 */
function parseTags(header: string | undefined, name: string): Tags | undefined {
  if (header === undefined || header === '*') return header;
  return header.split(',').map((item) => {
    const tag = TAG.exec(item.trim())?.[1];
    if (tag !== undefined) return tag;
    throw new MillraceError('INVALID_OPTION', `${name} must be * or a list of ETags, each in its double quotes`);
  });
}
