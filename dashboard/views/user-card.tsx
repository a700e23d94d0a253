import { useState } from 'preact/hooks';
import type { Ban, ConnectionInfo, Disconnection } from '../../src/protocol/activity.ts';
import { messageOf } from '../../src/protocol/errors.ts';
import type { AdminApi } from '../model/admin-api.ts';
import { Polled } from '../model/polled.ts';
import { age, bytes, count, dateAndTime, plural } from './format.ts';
import { useOwnModel } from './hooks.ts';
import { Badge, Card, Empty, Notice, Table } from './parts.tsx';

const PAUSE_MS = 2000;
const MAX_CONNECTIONS_SHOWN = 20;
const HOUR_MS = 3_600_000;
const BAN_TIMES: Readonly<Record<string, number | undefined>> = {
  'For an hour': HOUR_MS,
  'For a day': 24 * HOUR_MS,
  'For a week': 7 * 24 * HOUR_MS,
  'With no end': undefined,
};

interface UserProps {
  readonly api: AdminApi;
  readonly user: string;
  /** Whether this page is logged in as that user. */
  readonly isSelf: boolean;
  readonly ban: Ban | undefined;
  readonly onActed: () => Promise<void>;
}

/** One user's connections and last disconnections on all nodes, with the buttons that disconnect and ban. */
export function UserCard({ api, user, isSelf, ban, onActed }: UserProps) {
  const fetchAll = () => Promise.all([api.connections(user), api.disconnections(user)]);
  const details = useOwnModel(() => new Polled(fetchAll, PAUSE_MS), [api, user]);
  const [banTime, setBanTime] = useState(Object.keys(BAN_TIMES)[0]!);
  const [failure, setFailure] = useState<string>();
  const [isActing, setIsActing] = useState(false);
  const [connections, disconnections] = details.value ?? [];
  const problem = failure ?? details.problem;

  const act = async (action: Parameters<AdminApi['act']>[1], forMs?: number): Promise<void> => {
    setIsActing(true);
    setFailure(await api.act(user, action, forMs).then(() => undefined, messageOf));
    await Promise.all([details.refresh(), onActed()]);
    setIsActing(false);
  };

  return (
    <Card title="User" aside={connections && <span class="muted">{plural(connections.length, 'connection')}</span>}>
      <div class="heading user-actions">
        <bdi class="mono">{user}</bdi>
        <span class="grow">
          {ban && <Badge tone="bad">{ban.until === null ? 'Banned' : `Banned until ${dateAndTime(ban.until)}`}</Badge>}
          {isSelf && <Badge>You</Badge>}
        </span>
        <fieldset class="actions" disabled={isActing || isSelf}>
          <button onClick={() => void act('disconnect')}>Disconnect</button>
          {ban ? (
            <button onClick={(event) => isFirstClick(event) && void act('unban')}>Unban</button>
          ) : (
            <>
              <select
                aria-label="Length of the ban"
                value={banTime}
                onChange={(event) => setBanTime(event.currentTarget.value)}
              >
                {Object.keys(BAN_TIMES).map((label) => (
                  <option>{label}</option>
                ))}
              </select>
              <button class="danger" onClick={(event) => isFirstClick(event) && void act('ban', BAN_TIMES[banTime])}>
                Ban
              </button>
            </>
          )}
        </fieldset>
      </div>
      {problem && <Notice tone="bad">{problem}</Notice>}
      {connections && <Connections rows={connections.slice(-MAX_CONNECTIONS_SHOWN)} />}
      {disconnections && <Disconnections rows={disconnections} />}
    </Card>
  );
}

/** Ban and Unban take each other's place, so the second click of a double click would undo the first. */
function isFirstClick({ detail }: MouseEvent): boolean {
  return detail < 2;
}

function Connections({ rows }: { readonly rows: readonly ConnectionInfo[] }) {
  if (rows.length === 0) return null;
  return (
    <Table
      columns={['Connection', 'Type', 'Address', 'Open for', 'Handles', 'Messages', 'In', 'Unsent', 'Lag']}
      firstNumeric={3}
    >
      {rows.map((row) => (
        <tr key={row.id}>
          <td class="mono">{row.id}</td>
          <td>{row.type}</td>
          <td>{row.address}</td>
          <td class="figure">{age(Date.now() - row.since)}</td>
          <td class="figure">{count(row.handles)}</td>
          <td class="figure">{count(row.messagesIn)}</td>
          <td class="figure">{bytes(row.bytesIn)}</td>
          <td class="figure">{bytes(row.unsentBytes)}</td>
          <td class="figure">{count(row.lagMs)} ms</td>
        </tr>
      ))}
    </Table>
  );
}

function Disconnections({ rows }: { readonly rows: readonly Disconnection[] }) {
  if (rows.length === 0) return <Empty title="No running node remembers a disconnection of this user" />;
  return (
    <Table columns={['Disconnected', 'Reason', 'Connection', 'Address', 'Open for']} firstNumeric={4}>
      {rows.map((row) => (
        <tr key={row.id}>
          <td>{dateAndTime(row.time)}</td>
          <td class="wraps">
            <span class="mono">{row.reason}</span>
            <small>{row.message}</small>
          </td>
          <td class="mono">{row.id}</td>
          <td>{row.address}</td>
          <td class="figure">{age(row.time - row.since)}</td>
        </tr>
      ))}
    </Table>
  );
}
