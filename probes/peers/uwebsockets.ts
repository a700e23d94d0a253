// uWebSockets.js with its stock `publish`, or with `--batched`, with batching written by hand. The messages are described
// in load/dialects/uwebsockets.h.
import { createApp, listen, MAX_BACKPRESSURE } from './packages.ts';

const PLUS = 0x2b;
const SPACE = 0x20;
const NEWLINE = 0x0a;
const BATCH_MS = 1;

// It has no wildcards. An application would publish to one shared topic instead, and so does this.
let sharedTopic: string | undefined;

const app = createApp();

// Inside a handler the publisher's socket holds the one cork buffer, and each delivery would be a write of its own.
const waiting: Buffer[] = [];

function publishEach(): void {
  for (const event of waiting.splice(0))
    app.publish(sharedTopic ?? event.subarray(0, event.indexOf(SPACE)), event, true);
}

/** Consecutive events of one topic become one message. Grouping all of a topic's would change a publisher's order. */
function publishBatches(): void {
  const events = waiting.length === 1 ? waiting.pop()! : Buffer.concat(waiting.splice(0));
  if (sharedTopic !== undefined) return app.publish(sharedTopic, events, true);
  for (let start = 0, end = 0; start < events.length; start = end) {
    const topic = events.subarray(start, events.indexOf(SPACE, start));
    do end = events.indexOf(NEWLINE, end) + 1;
    while (hasTopic(events, end, topic));
    app.publish(topic, events.subarray(start, end), true);
  }
}

function hasTopic(events: Buffer, start: number, topic: Buffer): boolean {
  for (let index = 0; index < topic.length; index++) if (events[start + index] !== topic[index]) return false;
  return events[start + topic.length] === SPACE;
}

const publishSoon = process.argv.includes('--batched')
  ? () => setTimeout(publishBatches, BATCH_MS)
  : () => setImmediate(publishEach);

app.ws('/', {
  compression: 0,
  maxBackpressure: MAX_BACKPRESSURE,
  maxPayloadLength: 2 ** 20,
  message(socket, message) {
    const bytes = new Uint8Array(message);
    if (bytes[0] !== PLUS) {
      // The message is only lent, so it is copied.
      if (waiting.push(Buffer.from(bytes)) === 1) publishSoon();
      return;
    }
    for (const name of Buffer.from(message, 1).toString().split(' ')) {
      if (name.endsWith('*')) sharedTopic = name;
      socket.subscribe(name);
    }
    socket.send('+\n', true);
  },
});
listen(app);
