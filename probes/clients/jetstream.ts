// The `write` and `catch-up` rounds of feeds.ts, on a NATS JetStream stream in files. Its argument is the server's TCP
// port. It reads with an ordered consumer, which sends no acknowledgements and is the fastest that the library has.
import { requirePeer } from '../peers/packages.ts';
import { orderOf, ORDERS } from './orders.ts';
import { serveRounds } from './serve-rounds.ts';

interface Connection {
  publish(subject: string, payload: string): void;
}

interface Consumer {
  consume(options: {
    max_messages: number;
    callback(message: { json(): ReturnType<typeof orderOf> }): void;
  }): Promise<{ close(): Promise<unknown> }>;
}

interface JetStream {
  jetstreamManager(connection: Connection): Promise<{ streams: { add(settings: object): Promise<unknown> } }>;
  jetstream(connection: Connection): {
    publish(subject: string, payload: string): Promise<unknown>;
    consumers: { get(stream: string): Promise<Consumer> };
  };
}

/** How many messages the consumer asks for ahead. */
const PREFETCH = 10_000;
/** One write in this many is confirmed, so that the stream is not sent more than it can queue. */
const CONFIRM_EVERY = 1000;

const { connect } = requirePeer('@nats-io/transport-node') as { connect: (options: object) => Promise<Connection> };
const library = requirePeer('@nats-io/jetstream') as JetStream;
const connection = await connect({ servers: `127.0.0.1:${process.argv[2]}`, noAsyncTraces: true });
await (
  await library.jetstreamManager(connection)
).streams.add({ name: 'orders', subjects: ['orders.*'], storage: 'file' });
const stream = library.jetstream(connection);

serveRounds(async (tally, count, detail) => {
  if (detail === 'write') {
    for (let serial = 1; serial <= count; serial++) {
      const [subject, payload] = [`orders.${serial % ORDERS}`, JSON.stringify(orderOf(serial))];
      if (serial % CONFIRM_EVERY === 0 || serial === count) await stream.publish(subject, payload);
      else connection.publish(subject, payload);
      tally.arrive();
    }
    return;
  }
  const latest = new Float64Array(ORDERS);
  const consumer = await stream.consumers.get('orders');
  const messages = await consumer.consume({
    max_messages: PREFETCH,
    callback(message) {
      const { serial } = message.json();
      tally.see(serial, latest[serial % ORDERS]!);
      latest[serial % ORDERS] = serial;
    },
  });
  await tally.done;
  void messages.close();
});
