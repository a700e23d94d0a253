// Compiled and never run.
import { createClient, type Transaction } from 'millrace/client';
import { is, type App, type Doc, type Message } from './schema.ts';

const client = createClient<App>('');

const title = await client.transaction(
  async (tx) => {
    const doc = await tx.get('doc/1');
    is<Doc | undefined>()(doc?.value);
    tx.set('doc/1/votes', 1, { ifVersion: 0, ttl: 1000 });
    tx.patch('doc/1', [{ op: 'set', path: 'title', value: 'Plan' }]);
    tx.delete('doc/2', { ifVersion: 1 });
    tx.emit('chat/7', { text: 'hi' });
    tx.emit('ping');
    // @ts-expect-error: no such record
    await tx.get('docs/1');
    // @ts-expect-error: a value of another record's type
    tx.set('doc/1', 1);
    // @ts-expect-error: a deletion has no ttl
    tx.delete('doc/2', { ttl: 1 });
    // @ts-expect-error: the event needs data
    tx.emit('chat/7');
    // @ts-expect-error: an event of a transaction has no options
    tx.emit('chat/7', { text: 'hi' }, { confirm: true });
    return doc?.value.title;
  },
  { attempts: 3 },
);
is<string | undefined>()(title);

// What a schema leaves out is untyped.
void createClient<{ events: { ping: void } }>('').transaction((tx) => tx.set('any', 1));
void createClient<{ records: { count: number } }>('').transaction((tx) => tx.emit('any', 1));
is<number | undefined>()(
  await createClient('').transaction(async (tx: Transaction) => (await tx.get<number>('count'))?.value),
);

const feed = client.records.changes('doc/*', ({ value }) => is<Doc | undefined>()(value), { from: 'snapshot' });
client.records.changes('doc/*', () => {}, { from: feed.position, consumer: 'audit' });
// @ts-expect-error: no such records
client.records.changes('docs/*', () => {});

const [past] = await client.events.history('chat/7', { limit: 1 });
is<Message>()(past!.data);
await client.events.history('chat/7', { before: past!.position });
client.events.subscribe('chat/7', (_data, { position }) => position, { from: past!.position });
await client.events.emit('chat/7', { text: 'hi' }, { confirm: true, id: 'draft-1' });
await client.records.set('doc/1', { title: 'Plan' }, { ttl: 1000 });
