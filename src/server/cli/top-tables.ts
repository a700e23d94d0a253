// The screens of `millrace top`, as lines of text. Names and users come last in a row, so they cannot shift other columns.

import type { Ban, ConnectionActivity, ConnectionInfo, Disconnection, Rankings } from '../../protocol/activity.ts';
import { printable } from './terminal.ts';

/** The lines of a screen of rankings that are not rows. */
const FRAME_LINES = 11;

export interface UserReport {
  readonly user: string;
  readonly ban: Ban | null;
  readonly connections: readonly ConnectionInfo[];
  readonly disconnections: readonly Disconnection[];
}

/** By heading. A column of numbers is aligned to the right. */
type Columns<Row> = Readonly<Record<string, (row: Row) => string | number>>;

const ORIGIN: Columns<Pick<ConnectionInfo, 'id' | 'address'>> = {
  CONNECTION: ({ id }) => id,
  ADDRESS: ({ address }) => address ?? '-',
};

const ACTIVITY: Columns<ConnectionActivity> = {
  'MSG/S': (row) => row.messagesPerSecond,
  'BYTES/S': (row) => row.bytesPerSecond,
  UNSENT: (row) => row.unsentBytes,
  'LAG MS': (row) => row.lagMs,
  ...ORIGIN,
  USER: ({ user, type }) => (type === 'edge' ? `${user} (an edge)` : user),
};

/** The tables are shortened to fit a terminal of `height` lines. */
export function describeRankings(
  { names, senders, behind }: Rankings,
  { nodes, reporting }: { readonly nodes: number; readonly reporting: number },
  height?: number,
): string[] {
  const rows = height ? Math.max(3, Math.floor((height - FRAME_LINES) / 3)) : undefined;
  return [
    `${timeOf(Date.now())}  Nodes reporting: ${reporting} of ${nodes}`,
    ...table('Busiest names', names.slice(0, rows), {
      'MSG/S': (row) => row.messagesPerSecond,
      'BYTES/S': (row) => row.bytesPerSecond,
      KIND: ({ kind }) => kind,
      NAME: ({ name }) => name,
    }),
    ...table('Connections that send most', senders.slice(0, rows), ACTIVITY),
    ...table('Connections furthest behind', behind.slice(0, rows), ACTIVITY),
  ];
}

export function describeUser({ user, ban, connections, disconnections }: UserReport): string[] {
  const standing = !ban ? 'is not banned' : ban.until === null ? 'is banned' : `is banned until ${timeOf(ban.until)}`;
  return [
    `${user} ${standing}`,
    ...table('Connections', connections, {
      SINCE: ({ since }) => timeOf(since),
      ...ORIGIN,
      TYPE: ({ type }) => type,
      HANDLES: ({ handles }) => handles,
      MESSAGES: ({ messagesIn }) => messagesIn,
      BYTES: ({ bytesIn }) => bytesIn,
      UNSENT: ({ unsentBytes }) => unsentBytes,
      'LAG MS': ({ lagMs }) => lagMs,
    }),
    ...table('Last disconnections', disconnections, {
      TIME: ({ time }) => timeOf(time),
      ...ORIGIN,
      REASON: ({ reason, message }) => `${reason}: ${message}`,
    }),
  ];
}

function table<Row>(title: string, rows: readonly Row[], columns: Columns<Row>): string[] {
  if (rows.length === 0) return ['', `${title}: none`];
  const padded = Object.entries(columns).map(([heading, valueOf]) => {
    const values = rows.map(valueOf);
    const cells = [heading, ...values.map(textOf)];
    const width = cells.reduce((widest, { length }) => Math.max(widest, length), 0);
    return cells.map((cell) => (typeof values[0] === 'number' ? cell.padStart(width) : cell.padEnd(width)));
  });
  const lines = padded[0]!.map((_cell, line) => padded.map((cells) => cells[line]).join('  '));
  return ['', title, ...lines.map((line) => line.trimEnd())];
}

function textOf(value: string | number): string {
  return typeof value === 'number' ? String(Math.round(value)).replace(/\B(?=(\d{3})+$)/g, ',') : printable(value);
}

function timeOf(time: number): string {
  return new Date(time).toISOString().replace(/\.\d+/, '');
}
