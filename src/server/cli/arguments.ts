import { MillraceError, quote } from '../../protocol/errors.ts';

/** A mistake in a flag, a variable or the config file. */
export function invalidOption(message: string, cause?: unknown): MillraceError {
  return new MillraceError('INVALID_OPTION', message, { cause });
}

/** Parses a decimal whole number. `source` is the flag or variable that it came from. */
export function parseInteger(source: string, text: string, min: number, max = Infinity): number {
  const value = /^\s*\d+\s*$/.test(text) ? Number(text) : NaN;
  if (value >= min && value <= max) return value;
  const range = max === Infinity ? `of ${min} or more` : `from ${min} to ${max}`;
  throw invalidOption(`${source} must be a whole number ${range}, not ${quote(text)}`);
}

/** An environment variable. An empty one counts as unset: that is how Compose passes on a variable it was not given. */
export function variable(name: string): string | undefined {
  return process.env[name]?.trim() || undefined;
}

export function booleanVariable(name: string): boolean | undefined {
  const text = variable(name);
  if (text === undefined) return undefined;
  if (/^(true|1|yes|on)$/i.test(text)) return true;
  if (/^(false|0|no|off)$/i.test(text)) return false;
  throw invalidOption(`${name} must be true or false, not ${quote(text)}`);
}

/** The option `data`: that of the config file, unless a variable overrides it. */
export function dataFromVariables(configured: unknown): unknown {
  const folder = variable('MILLRACE_DATA');
  const memory = booleanVariable('MILLRACE_MEMORY');
  if (memory && folder) throw invalidOption('MILLRACE_MEMORY and MILLRACE_DATA exclude each other: unset one');
  if (memory) return false;
  // MILLRACE_MEMORY=false undoes the file's `data: false`, which leaves the default folder.
  return folder ?? (memory === false && configured === false ? undefined : configured);
}
