import { useMemo } from 'preact/hooks';
import type { Client, RecordHandle } from '../../src/client/index.ts';
import { Inspection, type SeenEvent } from '../model/inspection.ts';
import { count, json, timeOfDay } from './format.ts';
import { useOwnModel } from './hooks.ts';
import { Badge, Card, Empty, Notice } from './parts.tsx';
import { RecordsCard } from './record-table.tsx';

/** The characters shown of a record, and of an event. */
const RECORD_LENGTH = 50_000;
const EVENT_LENGTH = 400;

interface Props {
  readonly client: Client;
  readonly selector: string;
  readonly onChoose: (name: string) => void;
}

export function Inspector({ client, selector, onChoose }: Props) {
  const inspection = useOwnModel(() => new Inspection(client, selector), [client, selector]);
  const { record, sampler, events, isPaused } = inspection;
  const { error } = sampler.handle;
  const controls = (
    <span class="actions">
      {sampler.isSampling && <Badge tone="warn">Too many to show: sampled</Badge>}
      <button onClick={() => inspection.togglePause()}>{isPaused ? 'Resume' : 'Pause'}</button>
    </span>
  );

  return (
    <div class="inspector">
      <h2 class="mono">{selector}</h2>
      {record ? (
        <RecordCard record={record} />
      ) : (
        <RecordsCard client={client} selector={selector} onChoose={onChoose} />
      )}
      <Card title="Events" aside={controls}>
        {error && <Notice tone="bad">{error.message}</Notice>}
        {!error && events.length === 0 && (
          <Empty title={sampler.handle.status === 'live' ? 'Waiting for events' : 'Subscribing…'} />
        )}
        <ol class="events">
          {events.map((event) => (
            <EventRow key={event.number} event={event} />
          ))}
        </ol>
      </Card>
    </div>
  );
}

function RecordCard({ record: { value, version, status, error } }: { readonly record: RecordHandle }) {
  const text = useMemo(() => (value === undefined ? undefined : json(value, RECORD_LENGTH, 2)), [value]);
  return (
    <Card title="Record" aside={version > 0 && <Badge tone="good">Version {count(version)}</Badge>}>
      {error && <Notice tone="bad">{error.message}</Notice>}
      {text !== undefined && <pre class="value">{text}</pre>}
      {text === undefined && !error && <Empty title={status === 'live' ? 'No record has this name' : 'Loading…'} />}
    </Card>
  );
}

function EventRow({ event: { time, name, data } }: { readonly event: SeenEvent }) {
  const text = useMemo(() => json(data, EVENT_LENGTH), [data]);
  return (
    <li>
      <time>{`${timeOfDay(time.getTime() / 1000)}.${String(time.getMilliseconds()).padStart(3, '0')}`}</time>
      <bdi>{name}</bdi>
      <code>{text}</code>
    </li>
  );
}
