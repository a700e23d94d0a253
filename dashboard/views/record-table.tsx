import { useMemo } from 'preact/hooks';
import type { Client, Row } from '../../src/client/index.ts';
import { PAGE_ROWS, RecordTable, UNASKED_RECORDS } from '../model/record-table.ts';
import { count, json } from './format.ts';
import { useOwnModel } from './hooks.ts';
import { Card, Empty, Notice, Table } from './parts.tsx';

/** The characters shown of a value. */
const VALUE_LENGTH = 240;

interface Props {
  readonly client: Client;
  readonly selector: string;
  readonly onChoose: (name: string) => void;
}

export function RecordsCard({ client, selector, onChoose }: Props) {
  const table = useOwnModel(() => new RecordTable(client, selector), [client, selector]);
  const { handle, isLarge, problem = handle?.error?.message } = table;
  const { rows = [], count: total = 0, status = 'loading' } = handle ?? {};
  const offset = handle?.query.offset ?? 0;

  const onSubmit = (event: Event & { currentTarget: HTMLFormElement }): void => {
    event.preventDefault();
    const fields = Object.fromEntries(new FormData(event.currentTarget)) as Record<string, string>;
    table.search(fields.where!, fields.path!, fields.direction === 'desc' ? 'desc' : 'asc');
  };
  const pager = (total > 0 || offset > 0) && (
    <span class="actions">
      <span class="muted">
        {rows.length > 0 ? `${count(offset + 1)}–${count(offset + rows.length)}` : 'None'} of {count(total)}
      </span>
      <button disabled={offset === 0} onClick={() => table.update({ offset: Math.max(0, offset - PAGE_ROWS) })}>
        Previous
      </button>
      <button disabled={offset + PAGE_ROWS >= total} onClick={() => table.update({ offset: offset + PAGE_ROWS })}>
        Next
      </button>
    </span>
  );

  return (
    <Card title="Matching records" aside={pager}>
      <form class="query" key={selector} onSubmit={onSubmit}>
        <input
          class="mono grow"
          name="where"
          aria-label="Filter"
          placeholder='A filter, such as {"price": {"$gt": 5}}'
        />
        <input class="mono" name="path" aria-label="Sort by" placeholder="A path to sort by" />
        <select name="direction" aria-label="Direction">
          <option value="asc">Ascending</option>
          <option value="desc">Descending</option>
        </select>
        <button>Query</button>
      </form>
      {problem && <Notice tone="bad">{problem}</Notice>}
      {rows.length > 0 && (
        <Table columns={['Name', 'Value', 'Version']} firstNumeric={2}>
          {rows.map((row) => (
            <RecordRow key={row.name} row={row} onChoose={onChoose} />
          ))}
        </Table>
      )}
      {isLarge && !handle && (
        <Empty title={`Over ${count(UNASKED_RECORDS)} records`}>
          <p>The first query makes the node read and index them all.</p>
        </Empty>
      )}
      {rows.length === 0 && !problem && (handle || !isLarge) && (
        <Empty title={status === 'loading' ? 'Loading…' : 'No records'} />
      )}
    </Card>
  );
}

function RecordRow({ row: { name, value, version }, onChoose }: { readonly row: Row } & Pick<Props, 'onChoose'>) {
  const text = useMemo(() => json(value, VALUE_LENGTH), [value]);
  return (
    <tr class="record">
      <td>
        <button onClick={() => onChoose(name)}>
          <bdi>{name}</bdi>
        </button>
      </td>
      <td>{text}</td>
      <td class="figure">{count(version)}</td>
    </tr>
  );
}
