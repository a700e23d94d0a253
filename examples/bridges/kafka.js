// Connects the records under `orders/` with a Kafka topic, both ways. A message's key is a record's name, and its value
// is JSON, or null for a deletion. It exits on any failure that it cannot wait out: have it restarted.
import { Kafka, logLevel, Partitioners } from 'kafkajs';
import { createClient } from 'millrace/client';

const { MILLRACE_URL = 'ws://localhost:6020', MILLRACE_TOKEN, KAFKA_BROKERS = 'localhost:9092' } = process.env;
const [PREFIX, TOPIC] = ['orders/', 'orders'];

if (!MILLRACE_TOKEN) exit('Set MILLRACE_TOKEN: the bridge knows its own writes by its user');
const client = createClient(MILLRACE_URL, { token: MILLRACE_TOKEN });
const kafka = new Kafka({ brokers: KAFKA_BROKERS.split(','), logLevel: logLevel.WARN });
const producer = kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner });
const consumer = kafka.consumer({ groupId: 'millrace', sessionTimeout: 10_000 });
await Promise.all([client.ready, producer.connect(), consumer.connect()]);

// Out, at least once: the feed moves on only when Kafka has stored the message.
async function send({ name, version, value, user, position }) {
  if (user === client.user.id) return;
  const headers = { source: 'millrace', position, version: String(version) };
  const message = { key: name, value: version === 0 ? null : toJson(value), headers };
  await producer.send({ topic: TOPIC, messages: [message], acks: -1 });
}

// In, idempotent: a record holds each partition's offset, and changes in one transaction with the message's record.
async function receive({ partition, message: { key, value, offset, headers } }) {
  const name = String(key);
  if (String(headers?.source) === 'millrace' || !name.startsWith(PREFIX)) return;
  const offsetName = `bridges/kafka/${TOPIC}/${partition}`;
  try {
    const parsed = value === null ? undefined : JSON.parse(value);
    await client.transaction(async (tx) => {
      const applied = await tx.get(offsetName);
      if (applied && BigInt(applied.value) >= BigInt(offset)) return;
      if (parsed === undefined) tx.delete(name);
      else tx.set(name, parsed);
      tx.set(offsetName, offset);
    });
  } catch (error) {
    // If the bridge may not keep its offsets, the fault is not the message's.
    if (!isBadMessage(error) || (error.cause ?? error).topic === offsetName) exit(error);
    console.error(`Skipped offset ${offset} of partition ${partition}: ${error.message}`);
  }
}

const feed = client.records.changes(`${PREFIX}**`, send, { consumer: 'kafka', from: 'start' });
feed.on('status', (status) => status === 'closed' && exit(feed.error));
client.on('error', (error) => console.error(error.message));
consumer.on(consumer.events.CRASH, ({ payload }) => payload.restart || exit(payload.error));
await consumer.subscribe({ topics: [TOPIC], fromBeginning: true });
await Promise.all([feed.ready, consumer.run({ eachMessage: receive })]);
console.log('Bridging', PREFIX);

function toJson(value) {
  return JSON.stringify(value, (_key, part) => (typeof part === 'bigint' ? String(part) : part));
}

/** Whether the message itself is at fault, so that another try would fail too. */
function isBadMessage(error) {
  const { code } = error.cause ?? error;
  return error instanceof SyntaxError || ['INVALID_NAME', 'INVALID_VALUE', 'LIMIT_EXCEEDED', 'DENIED'].includes(code);
}

function exit(error) {
  console.error(error);
  process.exit(1);
}
