// The small pieces that every page is made of.

import type { ComponentChildren } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import type { Remark } from '../model/matching.ts';

export type Tone = 'neutral' | 'good' | 'busy' | 'warn' | 'bad';

interface Parent {
  readonly children?: ComponentChildren;
}

/** As many as fit on a phone. */
const NARROW_COLUMNS = 4;

const ICONS = {
  play: 'M7 4.5v15l12-7.5z',
  stop: 'M6 6h12v12H6z',
  save: 'M12 4v11m-4.5-4.5L12 15l4.5-4.5M5 19.5h14',
  moon: 'M20 14.5A8.5 8.5 0 0 1 9.5 4 8.5 8.5 0 1 0 20 14.5z',
  sun: 'M12 8a4 4 0 1 0 0 8 4 4 0 0 0 0-8zm0-5v1.5m0 15V21M3 12h1.5m15 0H21M5.6 5.6l1.1 1.1m10.6 10.6 1.1 1.1M5.6 18.4l1.1-1.1M17.3 6.7l1.1-1.1',
  chevron: 'm9 6 6 6-6 6',
};

export function Icon({ name }: { readonly name: keyof typeof ICONS }) {
  return (
    <svg class="icon" viewBox="0 0 24 24" aria-hidden="true">
      <path d={ICONS[name]} />
    </svg>
  );
}

export function Badge({ tone = 'neutral', children }: Parent & { readonly tone?: Tone }) {
  return <span class={`badge ${tone}`}>{children}</span>;
}

export function Notice({ tone, children }: Parent & { readonly tone: Tone }) {
  return (
    <p class={`notice ${tone}`} role={tone === 'bad' ? 'alert' : 'status'}>
      {children}
    </p>
  );
}

export function Remarks({ tone, remarks }: { readonly tone: Tone; readonly remarks: readonly Remark[] }) {
  return remarks.map(({ names, text }) => (
    <Notice key={text} tone={tone}>
      {names.map((name, index) => (
        <>
          <bdi>{name}</bdi>
          {index === names.length - 1 ? ': ' : ', '}
        </>
      ))}
      {text}
    </Notice>
  ));
}

export function Card({
  title,
  aside,
  children,
}: Parent & { readonly title: string; readonly aside?: ComponentChildren }) {
  return (
    <section class="card" aria-label={title}>
      <header>
        <h2>{title}</h2>
        {aside}
      </header>
      {children}
    </section>
  );
}

export function Empty({ title, children }: Parent & { readonly title: string }) {
  return (
    <div class="empty">
      <h3>{title}</h3>
      {children}
    </div>
  );
}

interface TileProps {
  readonly label: string;
  readonly value: string;
  readonly note: string | undefined;
  readonly isAlarming?: boolean;
}

export function Tile({ label, value, note, isAlarming }: TileProps) {
  return (
    <div class="tile" role="group" aria-label={label}>
      <span>{label}</span>
      <strong class={isAlarming ? 'alarming' : undefined}>{value}</strong>
      <small>{note ?? '\u00a0'}</small>
    </div>
  );
}

/** Columns from `firstNumeric` on hold numbers. On a narrow screen, each row of a wide table is a block of its own. */
export function Table({
  columns,
  firstNumeric,
  children,
}: Parent & { columns: readonly string[]; firstNumeric: number }) {
  const table = useRef<HTMLTableElement>(null);
  useLayoutEffect(() => {
    for (const cell of table.current!.querySelectorAll('td')) cell.dataset.column = columns[cell.cellIndex];
  });
  return (
    <div class="scroller">
      <table ref={table} class={columns.length > NARROW_COLUMNS ? 'wide' : undefined}>
        <thead>
          <tr>
            {columns.map((column, index) => (
              <th class={index >= firstNumeric ? 'figure' : undefined}>{column}</th>
            ))}
          </tr>
        </thead>
        <tbody>{children}</tbody>
      </table>
    </div>
  );
}
