import { MillraceError, withTopic } from '../../../protocol/errors.ts';
import { checkName } from '../../../protocol/names.ts';
import { MAX_TTL_MS } from '../../../protocol/records.ts';
import type { RecordSnapshot } from '../../features/records/adapter.ts';
import { SLICE_BYTES } from '../../support/slices.ts';
import { HttpError, jsonReply, NO_CONTENT } from '../replies.ts';
import type { Reply } from '../request.ts';
import type { RouteHandler } from '../route.ts';
import { loggedIn, type HttpCaller } from './caller.ts';
import { jsonAndTagOf, Preconditions, tagOf, tagOfBytes, versionHeaders } from './entity-tags.ts';
import { HttpRecord, type WriteOutcome } from './http-record.ts';
import { countParameter, queryOf, unescapePath } from './input.ts';
import { applyJsonPatch, JSON_PATCH } from './json-patch.ts';

export const getRecord = onRecord(async (record, conditions, caller) => {
  const state = await record.read();
  const value = valueOf(record, state);
  if (!conditions.isEmpty && !(await conditions.passesIfMatch(state))) throw preconditionFailed(record);
  const converted = jsonAndTagOf(state.version, value, caller.request.socket);
  const { json, tag } = converted instanceof Promise ? await converted : converted;
  const headers = versionHeaders(state.version, tag);
  if (!conditions.isEmpty && !(await conditions.passesIfNoneMatch(state))) return { status: 304, headers };
  return jsonReply(200, json, headers);
});

export const putRecord = onRecord(async (record, conditions, caller) => {
  // With 0, the record loses its expiry even if a condition makes the write name a stamp.
  record.ttl = ttlOf(caller) ?? 0;
  const body = await caller.readValue(record.name);
  if (!body) throw new MillraceError('INVALID_VALUE', 'The body must be the value, as JSON');
  const { value, isCanonical } = body;
  const { version } = await replace(record, conditions, value);
  return replyFor(
    version,
    isCanonical && value.length <= SLICE_BYTES ? tagOfBytes(version, value) : await tagOf(version, value),
  );
});

export const patchRecord = onRecord(async (record, conditions, caller) => {
  if (caller.request.headers['content-type']?.startsWith('application/merge-patch')) {
    const headers = { 'accept-patch': 'application/json-patch+json' };
    throw new HttpError(415, 'INVALID_VALUE', 'PATCH takes JSON Patch (RFC 6902)', { headers });
  }
  record.ttl = ttlOf(caller);
  const patch = await caller.readList(JSON_PATCH);
  const { version, value: written } = await record.update(async (state) => {
    await check(record, conditions, state);
    const value = valueOf(record, state);
    return caller.inSlices(value.length + caller.bodyBytes, applyJsonPatch(value, patch, caller.limits));
  });
  return replyFor(version, written ? await tagOf(version, written) : `${version}`);
});

export const deleteRecord = onRecord(async (record, conditions) => {
  await replace(record, conditions, undefined);
  return NO_CONTENT;
});

function onRecord(
  handle: (record: HttpRecord, conditions: Preconditions, caller: HttpCaller) => Promise<Reply>,
): RouteHandler {
  return loggedIn(async (caller, rest) => {
    const name = unescapePath(rest);
    checkName(name, caller.limits);
    try {
      checkNotNarrowed(caller);
      return await handle(new HttpRecord(caller, name), new Preconditions(caller.request), caller);
    } catch (error) {
      throw error instanceof HttpError ? error : withTopic(name, error);
    }
  });
}

function ttlOf({ request }: HttpCaller): number | undefined {
  return request.url.includes('?') ? countParameter(queryOf(request), 'ttl', 1, MAX_TTL_MS) : undefined;
}

/** Other unknown parameters are ignored, but ignoring one of these would write more than the caller meant. */
function checkNotNarrowed({ request }: HttpCaller): void {
  if (!request.url.includes('?')) return;
  const key = /[?&](path|field|version|ifVersion)=/i.exec(request.url)?.[1];
  if (key === undefined || request.method === 'GET' || request.method === 'HEAD') return;
  const remedy = /version/i.test(key) ? 'use the header If-Match' : 'for a part of a record, send a JSON Patch';
  throw new MillraceError('INVALID_OPTION', `There is no parameter "${key}": ${remedy}`);
}

function replace(record: HttpRecord, conditions: Preconditions, value: Uint8Array | undefined): Promise<WriteOutcome> {
  if (conditions.isEmpty) return record.write(value);
  const { version } = conditions;
  if (version === undefined) {
    return record.update(async (state) => {
      await check(record, conditions, state);
      return value;
    });
  }
  return record.write(value, version).catch((error: unknown) => {
    throw error instanceof MillraceError && error.code === 'CONFLICT' ? preconditionFailed(record) : error;
  });
}

async function check(record: HttpRecord, conditions: Preconditions, state: RecordSnapshot): Promise<void> {
  const passes = (await conditions.passesIfMatch(state)) && (await conditions.passesIfNoneMatch(state));
  if (!passes) throw preconditionFailed(record);
}

function valueOf({ name }: HttpRecord, { value }: RecordSnapshot): Uint8Array {
  if (value) return value;
  throw new MillraceError('NOT_FOUND', 'The record does not exist', { topic: name });
}

function replyFor(version: number, tag: string): Reply {
  return jsonReply(version === 1 ? 201 : 200, `{"version":${version}}`, versionHeaders(version, tag));
}

function preconditionFailed({ name }: HttpRecord): HttpError {
  const message = 'The record is not as If-Match or If-None-Match requires: read it again';
  return new HttpError(412, 'CONFLICT', message, { topic: name });
}
