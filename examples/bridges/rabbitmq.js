// Connects the records under `orders/` with a RabbitMQ exchange, both ways. A message has a record's name in the header
// `name`, and JSON as its body, or no body for a deletion. It exits on any failure: have it restarted.
import { hash } from 'node:crypto';
import { promisify } from 'node:util';
import { connect } from 'amqplib';
import { createClient } from 'millrace/client';

const { MILLRACE_URL = 'ws://localhost:6020', MILLRACE_TOKEN, AMQP_URL = 'amqp://localhost' } = process.env;
const [PREFIX, EXCHANGE, QUEUE] = ['orders/', 'orders', 'millrace'];
/** How long a message's id is remembered. */
const REMEMBER_MS = 24 * 3_600_000;

if (!MILLRACE_TOKEN) exit('Set MILLRACE_TOKEN: the bridge knows its own writes by its user');
const client = createClient(MILLRACE_URL, { token: MILLRACE_TOKEN });
const connection = (await connect(AMQP_URL)).on('error', exit);
const channel = (await connection.createConfirmChannel()).on('close', () => exit('Lost RabbitMQ'));
const publish = promisify(channel.publish.bind(channel));
await channel.assertExchange(EXCHANGE, 'fanout', { durable: true });
await channel.assertQueue(QUEUE, { durable: true, arguments: { 'x-single-active-consumer': true } });
await channel.bindQueue(QUEUE, EXCHANGE, '');
// One message at a time keeps their order.
await channel.prefetch(1);
await client.ready;

// Out, at least once: the feed moves on only when RabbitMQ has confirmed the message.
async function send({ name, version, value, user, position }) {
  if (user === client.user.id) return;
  const properties = { appId: 'millrace', messageId: position, headers: { name, version }, persistent: true };
  await publish(EXCHANGE, '', Buffer.from(version === 0 ? '' : toJson(value)), properties);
}

// In, idempotent: a record for the message's id is made in one transaction with the message's record.
async function receive(message) {
  const { appId, messageId, headers } = message.properties;
  const name = String(headers?.name);
  if (appId === 'millrace' || !name.startsWith(PREFIX)) return channel.ack(message);
  const idName = `bridges/rabbitmq/${hash('sha256', `${messageId}`)}`;
  try {
    if (!messageId) throw new SyntaxError('It has no message id');
    const parsed = message.content.length === 0 ? undefined : JSON.parse(message.content);
    await client.transaction((tx) => {
      tx.set(idName, true, { ifVersion: 0, ttl: REMEMBER_MS });
      if (parsed === undefined) tx.delete(name);
      else tx.set(name, parsed);
    });
  } catch (error) {
    if (error.code === 'CONFLICT') return channel.ack(message);
    // If the bridge may not keep ids, the fault is not the message's.
    if (!isBadMessage(error) || (error.cause ?? error).topic === idName) exit(error);
    console.error(`Rejected the message ${JSON.stringify(messageId)}: ${error.message}`);
    return channel.reject(message, false);
  }
  channel.ack(message);
}

const feed = client.records.changes(`${PREFIX}**`, (change) => send(change).catch(exit), {
  consumer: 'rabbitmq',
  from: 'start',
});
feed.on('status', (status) => status === 'closed' && exit(feed.error));
await channel.consume(QUEUE, (message) => (message ? receive(message).catch(exit) : exit('The queue was deleted')));
await feed.ready;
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
