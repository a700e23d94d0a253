import { useState } from 'preact/hooks';
import {
  rankingsOf,
  type Ban,
  type ConnectionActivity,
  type Rankings,
  type Rates,
} from '../../src/protocol/activity.ts';
import { Activity } from '../model/activity.ts';
import { Polled } from '../model/polled.ts';
import type { Workspace } from '../model/session.ts';
import { bandwidth, bytes, count, dateAndTime, plural } from './format.ts';
import { useOwnModel } from './hooks.ts';
import { Card, Empty, Notice, Table } from './parts.tsx';
import { UserCard } from './user-card.tsx';

const KINDS = { event: 'Event', record: 'Record', rpc: 'Call' };
const BANS_PAUSE_MS = 10_000;
const MAX_BANS_SHOWN = 50;

interface Chooser {
  readonly onChoose: (user: string) => void;
}

export function ActivityPage({ workspace: { client, api } }: { readonly workspace: Workspace }) {
  const { watch } = useOwnModel(() => new Activity(client), [client]);
  const bans = useOwnModel(() => new Polled(() => api.bans(), BANS_PAUSE_MS), [api]);
  const [rate, setRate] = useState<keyof Rates>('messagesPerSecond');
  const [typed, setTyped] = useState('');
  const [user, setUser] = useState('');
  const { reports, nodeCount } = watch;
  // Without a report, an empty list says nothing about the nodes.
  const none = (text: string) => (reports.length > 0 ? text : 'Waiting for a report…');
  const { names, senders, behind } = rankingsOf(reports, rate);

  const choose = (id: string): void => {
    setTyped(id);
    setUser(id);
    scrollTo(0, 0);
  };
  const onSubmit = (event: Event): void => {
    event.preventDefault();
    setUser(typed);
  };

  return (
    <>
      <form class="heading" onSubmit={onSubmit}>
        <h1>Activity</h1>
        <span class="muted grow">{`${count(reports.length)} of ${plural(nodeCount, 'node')} reporting`}</span>
        <select
          aria-label="Rank by"
          value={rate}
          onChange={(event) => setRate(event.currentTarget.value as keyof Rates)}
        >
          <option value="messagesPerSecond">By messages</option>
          <option value="bytesPerSecond">By bytes</option>
        </select>
        <input
          class="search mono"
          aria-label="User id"
          placeholder="A user's id"
          value={typed}
          onInput={(event) => setTyped(event.currentTarget.value)}
        />
        <button>Look up</button>
      </form>
      {user && (
        <UserCard
          key={user}
          api={api}
          user={user}
          isSelf={user === client.user?.id}
          ban={bans.value?.find((ban) => ban.user === user)}
          onActed={() => bans.refresh()}
        />
      )}
      <div class="pair">
        <Names names={names} none={none('No emits, writes or calls')} />
        <Connections
          title="Connections that send most"
          none={none('Nobody is sending')}
          rows={senders}
          onChoose={choose}
        />
        <Connections
          title="Connections furthest behind"
          none={none('Everybody keeps up')}
          rows={behind}
          onChoose={choose}
        />
        <Bans bans={bans} onChoose={choose} />
      </div>
    </>
  );
}

function Names({ names, none }: Pick<Rankings, 'names'> & { readonly none: string }) {
  return (
    <Card title="Busiest names">
      {names.length === 0 ? (
        <Empty title={none} />
      ) : (
        <Table columns={['Name', 'Kind', 'Messages/s', 'In']} firstNumeric={2}>
          {names.map(({ name, kind, messagesPerSecond, bytesPerSecond }) => (
            <tr key={`${kind} ${name}`}>
              <td class="wraps mono">
                <bdi>{name}</bdi>
              </td>
              <td>{KINDS[kind]}</td>
              <td class="figure">{count(messagesPerSecond)}</td>
              <td class="figure">{bandwidth(bytesPerSecond)}</td>
            </tr>
          ))}
        </Table>
      )}
    </Card>
  );
}

interface ConnectionsProps extends Chooser {
  readonly title: string;
  readonly none: string;
  readonly rows: readonly ConnectionActivity[];
}

function Connections({ title, none, rows, onChoose }: ConnectionsProps) {
  return (
    <Card title={title}>
      {rows.length === 0 ? (
        <Empty title={none} />
      ) : (
        <Table columns={['User', 'Connection', 'Messages/s', 'In', 'Unsent', 'Lag']} firstNumeric={2}>
          {rows.map((row) => (
            <tr key={row.id}>
              <UserCell user={row.user} onChoose={onChoose} />
              <td>
                <span class="mono">{row.id}</span>
                <small>{row.address === null ? row.type : `${row.type} · ${row.address}`}</small>
              </td>
              <td class="figure">{count(row.messagesPerSecond)}</td>
              <td class="figure">{bandwidth(row.bytesPerSecond)}</td>
              <td class="figure">{bytes(row.unsentBytes)}</td>
              <td class="figure">{count(row.lagMs)} ms</td>
            </tr>
          ))}
        </Table>
      )}
    </Card>
  );
}

function Bans({ bans, onChoose }: Chooser & { readonly bans: Polled<Ban[]> }) {
  const { value = [], problem } = bans;
  const isCut = value.length > MAX_BANS_SHOWN;
  return (
    <Card
      title="Bans"
      aside={isCut && <span class="muted">{`The latest ${MAX_BANS_SHOWN} of ${count(value.length)}`}</span>}
    >
      {problem && <Notice tone="bad">{problem}</Notice>}
      {value.length === 0 ? (
        !problem && <Empty title={bans.value ? 'Nobody is banned' : 'Loading…'} />
      ) : (
        <Table columns={['User', 'Since', 'Until']} firstNumeric={3}>
          {value.slice(0, MAX_BANS_SHOWN).map(({ user, since, until }) => (
            <tr key={user}>
              <UserCell user={user} onChoose={onChoose} />
              <td>{dateAndTime(since)}</td>
              <td>{until === null ? 'No end' : dateAndTime(until)}</td>
            </tr>
          ))}
        </Table>
      )}
    </Card>
  );
}

function UserCell({ user, onChoose }: Chooser & { readonly user: string }) {
  return (
    <td>
      <button class="link" title={user} onClick={() => onChoose(user)}>
        <bdi>{user}</bdi>
      </button>
    </td>
  );
}
