import { useState } from 'react';
import { client, useEvent, usePresence, useRecord, useStatus } from './millrace.ts';

const POLLS: Record<string, string[]> = { lunch: ['Pizza', 'Ramen', 'Salad'], indent: ['Tabs', 'Spaces'] };

export function App() {
  const [name, setName] = useState('Guest');
  const [poll, setPoll] = useState('lunch');
  return (
    <main>
      <header>
        <label>
          Name <input value={name} onChange={(event) => setName(event.target.value)} />
        </label>
        <select aria-label="Poll" value={poll} onChange={(event) => setPoll(event.target.value)}>
          {Object.keys(POLLS).map((each) => (
            <option key={each}>{each}</option>
          ))}
        </select>
        <output id="status">{useStatus()}</output>
      </header>
      <Votes poll={poll} />
      <Voters poll={poll} name={name} />
      <Cheers key={poll} poll={poll} name={name} />
    </main>
  );
}

function Votes({ poll }: { poll: string }) {
  const { value, status, error, record } = useRecord(`polls/${poll}`);
  if (status === 'loading') return <p>Loading…</p>;
  if (status === 'closed') return <p role="alert">{error?.message}</p>;
  return (
    <section id="votes">
      {POLLS[poll]?.map((choice) => (
        <button key={choice} onClick={() => void record?.increment([choice])}>
          {choice}: {value?.[choice] ?? 0}
        </button>
      ))}
    </section>
  );
}

function Voters({ poll, name }: { poll: string; name: string }) {
  const { members } = usePresence(`polls/${poll}`, { name });
  return (
    <ul id="voters">
      {members.map(({ id, meta }) => (
        <li key={id}>{meta.name}</li>
      ))}
    </ul>
  );
}

function Cheers({ poll, name }: { poll: string; name: string }) {
  const [cheers, setCheers] = useState<string[]>([]);
  useEvent(`cheers/${poll}`, ({ from }) => setCheers((earlier) => [...earlier.slice(-9), from]));
  return (
    <p>
      <button onClick={() => client.events.emit(`cheers/${poll}`, { from: name })}>Cheer</button>{' '}
      <output id="cheers">{cheers.join(', ')}</output>
    </p>
  );
}
