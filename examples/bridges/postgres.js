// Keeps a table in PostgreSQL equal to the records under `orders/`. Each change is applied exactly once, because the
// feed's position is stored in the same SQL transaction. It exits on any failure: have it restarted.
import { createClient } from 'millrace/client';
import pg from 'pg';

const { MILLRACE_URL = 'ws://localhost:6020', MILLRACE_TOKEN, DATABASE_URL } = process.env;
const SELECTOR = 'orders/**';

const client = createClient(MILLRACE_URL, { token: MILLRACE_TOKEN });
const db = new pg.Client({ connectionString: DATABASE_URL });
db.on('error', exit);
await db.connect();

// A second bridge waits here, until the first one's session has ended.
await db.query('SELECT pg_advisory_lock(hashtext($1))', [SELECTOR]);
// The type is json, since jsonb refuses a string with a zero character, and one such record would stop the bridge.
await db.query(`
  CREATE TABLE IF NOT EXISTS orders (name text PRIMARY KEY, version bigint NOT NULL, value json NOT NULL);
  CREATE TABLE IF NOT EXISTS millrace_positions (selector text PRIMARY KEY, position text NOT NULL)`);

let isInTransaction = false;

async function apply({ name, version, value, position, last }) {
  if (!isInTransaction) await db.query('BEGIN');
  isInTransaction = true;
  if (version === 0) {
    await db.query('DELETE FROM orders WHERE name = $1', [name]);
  } else {
    const upsert = 'INSERT INTO orders VALUES ($1, $2, $3) ON CONFLICT (name) DO UPDATE SET version = $2, value = $3';
    await db.query(upsert, [name, version, toJson(value)]);
  }
  // A Millrace transaction becomes one SQL transaction, and so does a snapshot.
  if (!last) return;
  const save = 'INSERT INTO millrace_positions VALUES ($1, $2) ON CONFLICT (selector) DO UPDATE SET position = $2';
  await db.query(save, [SELECTOR, position]);
  await db.query('COMMIT');
  isInTransaction = false;
}

const { rows } = await db.query('SELECT position FROM millrace_positions WHERE selector = $1', [SELECTOR]);
const from = rows[0]?.position ?? 'snapshot';
// A snapshot does not say what has been deleted.
if (from === 'snapshot') await db.query('DELETE FROM orders');

const feed = client.records.changes(SELECTOR, (change) => apply(change).catch(exit), { from });
feed.on('status', async (status) => {
  if (status !== 'closed') return;
  // Without a position, the next start loads a snapshot.
  if (feed.error?.code === 'POSITION_LOST') {
    await db.query('ROLLBACK');
    await db.query('DELETE FROM millrace_positions WHERE selector = $1', [SELECTOR]);
  }
  exit(feed.error);
});
feed.ready.then(
  () => console.log('Bridging', SELECTOR),
  () => {},
);

function toJson(value) {
  return JSON.stringify(value, (_key, part) => (typeof part === 'bigint' ? String(part) : part));
}

function exit(error) {
  console.error(error);
  process.exit(1);
}
