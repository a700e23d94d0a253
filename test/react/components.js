// Components that both the page and the server render.
import { MillraceProvider, useEvent, usePresence, useQuery, useRecord, useStatus } from 'millrace/react';
import { createElement, StrictMode, Suspense, useLayoutEffect } from 'react';

/** By the id of each component: its results as they were rendered and committed, and what its handlers got. */
export const journal = { rendered: {}, committed: {}, heard: {} };
const note = (log, id, entry) => (log[id] ??= []).push(entry);

/** The latest `record` of each component. */
export const records = {};

function useHook({ id, hook, args = [], label }) {
  if (hook !== 'useEvent') return { usePresence, useQuery, useRecord, useStatus }[hook](...args);
  const hear = (what) => note(journal.heard, id, `${label}: ${what}`);
  return useEvent(args[0], hear, { ...args[1], onGap: () => hear('gap') });
}

/** Calls one hook, and shows its result. With `suspendsOn`, it then waits for that promise until it has `isSettled`. */
function Reader(props) {
  const { id, suspendsOn } = props;
  const result = useHook(props);
  const { status = result, error, value, members, record, rows, query } = result;
  const shown = JSON.stringify({
    status,
    error: error?.code,
    value,
    members: members?.map(({ meta }) => meta),
    rows: rows?.map((row) => row.value),
    query,
  });
  note(journal.rendered, id, JSON.parse(shown));
  useLayoutEffect(() => {
    records[id] = record;
    note(journal.committed, id, JSON.parse(shown));
  });
  if (suspendsOn && !suspendsOn.isSettled) throw suspendsOn;
  return createElement('output', { id }, shown);
}

/** `readers` maps ids to the props of `Reader`. */
export function tree(client, readers) {
  const children = Object.entries(readers).map(([id, props]) => createElement(Reader, { ...props, id, key: id }));
  const provider = createElement(MillraceProvider, { client }, createElement(Suspense, null, children));
  return createElement(StrictMode, null, provider);
}
