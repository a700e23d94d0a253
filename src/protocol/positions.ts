// Positions as applications see them: text that needs no escaping in a URL. Applications store it, so later releases
// must go on reading it. It lists one position for each log, joined by "~". Each is `log.epoch.number`, with the epoch in
// base 36. The long form adds `.name.nameNumber`, with the name's UTF-8 in base64url.

import { MillraceError, quote } from './errors.ts';
import type { Position } from './events.ts';

const FORM = /^(\d{1,15})\.([\da-z]{1,7})\.(\d{1,15})(?:\.([\w-]*)\.(\d{1,15}))?$/;
const MAX_LENGTH = 100_000;

export function formatPosition([log, epoch, number, name, nameNumber]: Position): string {
  const text = `${log}.${epoch.toString(36)}.${number}`;
  if (name === undefined) return text;
  const base64 = btoa(String.fromCharCode(...new TextEncoder().encode(name)));
  return `${text}.${base64.replaceAll('+', '-').replaceAll('/', '_').replaceAll('=', '')}.${nameNumber}`;
}

export function formatPositions(positions: readonly Position[]): string {
  return positions.map(formatPosition).join('~');
}

/** Throws `INVALID_OPTION` unless `text`, which is the value of `option`, has the form of a position. */
export function parsePositions(text: unknown, option: string): Position[] {
  try {
    if ((text as string).length < MAX_LENGTH) return (text as string).split('~').map(parsePosition);
  } catch {
    // It is no string, or a part of it has another form.
  }
  const problem = `The option "${option}" is ${quote(String(text))}, which is not a position that a node gave`;
  throw new MillraceError('INVALID_OPTION', problem);
}

function parsePosition(text: string): Position {
  const [, log, epoch, number, base64, nameNumber] = FORM.exec(text)!;
  const position = [Number(log), Number.parseInt(epoch!, 36), Number(number)] as const;
  if (base64 === undefined) return position;
  const bytes = Uint8Array.from(atob(base64.replaceAll('-', '+').replaceAll('_', '/')), (char) => char.charCodeAt(0));
  return [...position, new TextDecoder('utf-8', { ignoreBOM: true }).decode(bytes), Number(nameNumber)];
}
