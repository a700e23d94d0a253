// `npm run check:bridges`. Each bridge runs under load while it, the node and the other system's server are killed in turn.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { afterTest } from '../support/cleanup.js';
import { connect } from '../support/nodes.js';
import { runCli } from '../support/processes.js';
import { installExamples } from './install.js';
import { Service, startKafka, startMillrace, startPostgres, startRabbitMq, waitUntil } from './servers.js';

/** How many steps each direction must make before a kill, and after the last. */
const PROGRESS = 40;
const STEP_MS = 10;

let examples;

function startBridge(file, node, env) {
  const options = { env: { MILLRACE_URL: node.url, MILLRACE_TOKEN: 'bridge', ...env }, restarts: true };
  return new Service(
    [process.execPath, join(examples.folder, file)],
    (output) => output.includes('Bridging'),
    options,
  ).start();
}

/** Calls `step` with 1, 2, 3 and so on, until the returned function is called. That resolves with the last number. */
function keepDoing(step) {
  let isStopped = false;
  const done = (async () => {
    for (let count = 1; ; count++) {
      await step(count);
      await sleep(STEP_MS);
      if (isStopped) return count;
    }
  })();
  const stop = () => {
    isStopped = true;
    return done;
  };
  afterTest(() => void stop().catch(() => {}));
  return stop;
}

/** Tries until it succeeds, as an application does while its server is away. */
const persist = (what, attempt) =>
  waitUntil(what, () =>
    attempt().then(
      (result) => ({ result }),
      () => false,
    ),
  ).then(({ result }) => result);

/** An application that makes every kind of change, and follows all changes into `changes`. */
async function startApplication(node) {
  const client = await connect(node, { token: 'ada' });
  const { records } = client;
  const changes = [];
  await records.changes('orders/**', (change) => changes.push(change), { from: 'start' }).ready;
  const steps = [
    (n) => records.set(`orders/app/${n % 7}`, { n, text: 'a "quote", a zero \0 and 😀' }),
    () => records.patch('orders/app/count', [{ op: 'increment', path: 'n' }]),
    (n) => records.delete(`orders/app/${n % 7}`),
    (n) => records.set(`orders/app/short-${n}`, n, { ttl: 50 }),
    (n) => client.transaction((tx) => ['from', 'to'].forEach((side) => tx.set(`orders/app/${side}`, n))),
  ];
  const stopWriting = keepDoing((n) => steps[n % steps.length](n));
  /** Resolves once `changes` has all that the application did. Its last one is the record `orders/app/end`. */
  async function stop() {
    await stopWriting();
    await waitUntil('all has expired', async () => !(await records.list('orders/app/*')).join().includes('short'));
    await records.set('orders/app/end', true);
    await waitUntil('the feed has ended', () => changes.some(({ name }) => name === 'orders/app/end'));
  }
  return { records, changes, stop };
}

/** Kills each service once every one of `counters` has advanced, so that each kill is in mid-stream. */
async function killInTurn(services, counters) {
  for (const service of [...services, undefined]) {
    const before = await Promise.all(counters.map((counter) => counter()));
    for (const [index, counter] of counters.entries()) {
      await waitUntil(`${counter} has advanced`, async () => (await counter()) >= before[index] + PROGRESS);
    }
    await service?.kill();
    await service?.start();
  }
}

/** The message that another program sends as its `n`th. */
const messageOf = (n) => ({ name: `orders/in/${n % 5}`, value: n % 9 === 0 && n > 9 ? undefined : { n } });
const BAD_MESSAGES = [
  ['orders/in/bad', '{"cut'],
  ['orders/in/*', '1'],
  ['orders/in/bad', '{"__proto__":1}'],
  ['users/ada', '1'],
];

const parse = (text) => (text ? JSON.parse(text) : undefined);
const essenceOf = ({ name, value }) => ({ name, value });
const byName = (items) => items.map(essenceOf).toSorted((a, b) => a.name.localeCompare(b.name));
/** A change keeps its number, which ends its position. The epoch before it is that of the node which delivered it. */
const numberOf = ({ position }) => position.split('.').at(-1);
const withoutRepeats = (items) => [...new Map(items.map((item) => [numberOf(item), item])).values()];

/**
 * `sent` are the bridge's messages in the broker, and `received` those that it should have applied. Each list is compared
 * in full and in order for each name, so a loop, a loss and a doubled write all show.
 */
async function compare({ records, changes }, sent, received) {
  const isOfBridge = ({ user }) => user === 'bridge';
  await waitUntil('the last message is in', () => changes.some(({ name }) => name === 'orders/in/end'));
  const applied = () => changes.filter(isOfBridge);
  await waitUntil('all messages are in', () => applied().length >= received.length);
  assert.deepEqual(byName(applied()), byName(received));
  const own = changes.filter((change) => !isOfBridge(change));
  assert.deepEqual(byName(withoutRepeats(sent)), byName(own));
  assert.deepEqual(new Set(sent.map(numberOf)), new Set(own.map(numberOf)));
  assert.equal(await records.get('users/ada'), undefined);
  console.log(
    `      ${own.length} changes out, with ${sent.length - own.length} repeats, and ${received.length} messages in`,
  );
}

/** Leaves out the deletions of records that do not exist, which are no changes. */
function withEffect(messages) {
  const existing = new Set();
  return messages.filter(({ name, value }) => (value === undefined ? existing.delete(name) : existing.add(name)));
}

describe('The bridge @slow', function () {
  this.timeout(30 * 60_000);
  before(async () => {
    examples = await installExamples();
  });

  it('to PostgreSQL applies each change exactly once, and reloads after a restore', async () => {
    const [postgres, node] = [await startPostgres(), await startMillrace()];
    const pool = new (examples.require('pg').Pool)({ connectionString: postgres.url }).on('error', () => {});
    afterTest(() => pool.end());
    const query = async (text) => (await persist(text, () => pool.query(text))).rows;
    const bridge = await startBridge('postgres.js', node, { DATABASE_URL: postgres.url });
    // An upsert hides a repeat, so a trigger keeps every write that is committed.
    await pool.query(`
      CREATE TABLE audit (id serial, xid text DEFAULT pg_current_xact_id(), name text, value json);
      CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        INSERT INTO audit (name, value) VALUES (coalesce(NEW.name, OLD.name), NEW.value); RETURN NULL; END $$;
      CREATE TRIGGER note AFTER INSERT OR UPDATE OR DELETE ON orders FOR EACH ROW EXECUTE FUNCTION note()`);
    const { records, changes, stop } = await startApplication(node);
    const countRows = async () => (await query('SELECT count(*)::int FROM audit'))[0].count;
    await killInTurn([bridge, node, postgres, bridge], [countRows]);
    await stop();

    const table = () => query('SELECT name, version::int, value FROM orders ORDER BY name');
    const stored = async () =>
      Promise.all((await records.list('orders/**')).map(async (name) => ({ name, ...(await records.get(name)) })));
    const hasRow = (wanted) => async () => (await table()).some(({ name }) => name === wanted);
    await waitUntil('the last change is out', hasRow('orders/app/end'));
    const audit = await query('SELECT xid, name, value FROM audit ORDER BY id');
    assert.deepEqual(
      audit.map(({ name, value }) => ({ name, value: value ?? undefined })),
      changes.map(essenceOf),
    );
    const endsTransaction = audit.map(({ xid }, index) => xid !== audit[index + 1]?.xid);
    assert.deepEqual(
      endsTransaction,
      changes.map(({ last }) => last),
    );
    assert.deepEqual(await table(), await stored());
    console.log(`      ${changes.length} changes out`);

    await node.kill();
    const input =
      '{"type":"millrace-export","format":1}\n{"type":"record","name":"orders/old","version":3,"value":1}\n{"type":"end","count":1}';
    assert.equal((await runCli(['import', '--replace'], { cwd: node.cwd, input })).code, 0);
    await node.start();
    await waitUntil('the snapshot is out', hasRow('orders/old'));
    assert.deepEqual(await table(), [{ name: 'orders/old', version: 3, value: 1 }]);
  });

  it('with Kafka applies each message once, sends each change at least once, and makes no loop', async () => {
    const [server, node] = [await startKafka(), await startMillrace()];
    const { Kafka, logLevel, Partitioners } = examples.require('kafkajs');
    const kafka = new Kafka({ brokers: [server.broker], logLevel: logLevel.NOTHING, retry: { maxRetryTime: 1000 } });
    const [admin, producer] = [kafka.admin(), kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner })];
    const reader = kafka.consumer({ groupId: 'check', sessionTimeout: 10_000, maxWaitTimeInMs: 200 });
    afterTest(() => Promise.all([admin, producer, reader].map((each) => each.disconnect())));
    await persist('Kafka answers', () => Promise.all([admin.connect(), producer.connect()]));
    await persist('the topic exists', () => admin.createTopics({ topics: [{ topic: 'orders', numPartitions: 3 }] }));
    const bridge = await startBridge('kafka.js', node, { KAFKA_BROKERS: server.broker });

    const produce = (key, value) =>
      persist('Kafka takes a message', () => producer.send({ topic: 'orders', messages: [{ key, value }] }));
    const application = await startApplication(node);
    for (const [name, text] of BAD_MESSAGES) await produce(name, text);
    const stopSending = keepDoing((n) => produce(messageOf(n).name, JSON.stringify(messageOf(n).value) ?? null));

    const byPlace = new Map();
    await reader.subscribe({ topics: ['orders'], fromBeginning: true });
    await reader.run({
      eachMessage: async ({ partition, message }) => void byPlace.set(`${partition}:${message.offset}`, message),
    });
    const messages = (isOfBridge) =>
      [...byPlace.values()]
        .filter(
          ({ key, headers }) => !!headers.source === isOfBridge && !BAD_MESSAGES.some(([name]) => name === `${key}`),
        )
        .map(({ key, value, headers }) => ({ name: `${key}`, value: parse(value), position: `${headers.position}` }));
    const countIn = () => application.changes.filter(({ user }) => user === 'bridge').length;
    await killInTurn([bridge, node, server], [countIn, () => messages(true).length]);
    await Promise.all([stopSending(), application.stop()]);

    // With its group's offsets gone, the bridge gets every message again.
    await bridge.kill();
    await persist('the group is reset', () =>
      admin.resetOffsets({ groupId: 'millrace', topic: 'orders', earliest: true }),
    );
    await produce('orders/in/end', 'true');
    await bridge.start();
    const isRead = async (groupId) => {
      const ends = await admin.fetchTopicOffsets('orders');
      const [{ partitions }] = await admin.fetchOffsets({ groupId, topics: ['orders'] });
      return ends.every(
        ({ partition, high }) => partitions.find((each) => each.partition === partition).offset === high,
      );
    };
    await waitUntil('the last change is out', () => messages(true).some(({ name }) => name === 'orders/app/end'));
    await waitUntil('both have read the topic', async () => (await isRead('millrace')) && isRead('check'));
    await compare(application, messages(true), withEffect(messages(false)));
  });

  it('with RabbitMQ applies each message once, sends each change at least once, and makes no loop', async () => {
    const [server, node] = [await startRabbitMq(), await startMillrace()];
    const bridge = await startBridge('rabbitmq.js', node, { AMQP_URL: server.url });
    const sent = [];
    let current;
    /** A channel that collects the bridge's messages. It is opened again after the server has been killed. */
    async function open() {
      const connection = (await examples.require('amqplib').connect(server.url)).on('error', () => {});
      const channel = (await connection.createConfirmChannel()).on('close', () => (current = undefined));
      afterTest(() => connection.close().catch(() => {}));
      await channel.assertQueue('check', { durable: true });
      await channel.bindQueue('check', 'orders', '');
      await channel.consume('check', (message) => {
        const { appId, messageId, headers } = message.properties;
        if (appId) sent.push({ name: headers.name, value: parse(`${message.content}`), position: messageId });
        channel.ack(message);
      });
      return channel;
    }
    const publish = (messageId, name, text = '') =>
      persist('RabbitMQ takes a message', async () => {
        current ??= await open();
        const properties = { messageId, headers: { name }, persistent: true };
        await promisify(current.publish.bind(current))('orders', '', Buffer.from(text), properties);
      });

    for (const [index, [name, text]] of BAD_MESSAGES.entries()) await publish(`bad ${index}`, name, text);
    await publish(undefined, 'orders/in/bad', '1');
    const application = await startApplication(node);
    const send = (n) => publish(`id ${n}`, messageOf(n).name, JSON.stringify(messageOf(n).value));
    // Every tenth message is followed by a repeat of an earlier one.
    const stopSending = keepDoing((n) => send(n).then(() => n % 10 === 0 && send(n - 7)));
    const countIn = () => application.changes.filter(({ user }) => user === 'bridge').length;
    await killInTurn([bridge, node, server, bridge], [countIn, () => sent.length]);
    const [count] = await Promise.all([stopSending(), application.stop()]);
    await publish('end', 'orders/in/end', 'true');

    await waitUntil('the last change is out', () => sent.some(({ name }) => name === 'orders/app/end'));
    const received = Array.from({ length: count }, (_, index) => messageOf(index + 1));
    await compare(application, sent, withEffect([...received, { name: 'orders/in/end', value: true }]));
  });
});
