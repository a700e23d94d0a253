import { MillraceError } from '../../../protocol/errors.ts';
import type { Position, ResumeOptions } from '../../../protocol/events.ts';
import { checkName, type NameLimits } from '../../../protocol/names.ts';
import type { Value } from '../../../protocol/values.ts';

/** Checks the options of a `Subscribe`, and fills in their defaults. */
export function checkResumeOptions(
  options: { readonly [key: string]: Value | undefined },
  selector: string,
  limits: NameLimits,
): Required<ResumeOptions> {
  const replay = options.replay ?? 0;
  const from = options.from ?? [];
  if (!isCount(replay)) {
    const problem = 'The option "replay" must be a whole number of events, 0 or more';
    throw new MillraceError('INVALID_OPTION', problem, { topic: selector });
  }
  if (!Array.isArray(from) || !from.every(isPosition)) {
    throw new MillraceError('INVALID_MESSAGE', '"from" must list positions as a node gave them', { topic: selector });
  }
  for (const [, , , name] of from) if (name) checkName(name, limits);
  return { replay, from, resumed: options.resumed === true, given: options.given === true };
}

export function isPosition(value: unknown): value is Position {
  if (!Array.isArray(value) || (value.length !== 3 && value.length !== 5)) return false;
  return value.every((part, index) => (index === 3 ? typeof part === 'string' : isCount(part)));
}

function isCount(value: unknown): value is number {
  return Number.isSafeInteger(value) && (value as number) >= 0;
}
