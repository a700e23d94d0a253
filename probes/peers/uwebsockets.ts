// uWebSockets.js with its stock `publish`, or with `--batched`, with batching written by hand. The messages are described
// in load/dialects/uwebsockets.h.
import { createApp, listen, MAX_BACKPRESSURE, type UwsSocket } from './packages.ts';

const PLUS = 0x2b;
const SPACE = 0x20;
const BATCH_MS = 1;
const isBatched = process.argv.includes('--batched');

// It has no wildcards. An application would publish to one shared topic instead, and so does this.
let sharedTopic: string | undefined;

const app = createApp();

// Inside a handler the publisher's socket holds the one cork buffer, and each delivery would be a write of its own.
const waiting: Buffer[] = [];

function publishEach(): void {
  for (const event of waiting.splice(0))
    app.publish(sharedTopic ?? event.subarray(0, event.indexOf(SPACE)), event, true);
}

/** Sockets that subscribe to the same names share a topic, and so a batch. A batch per name would change the order. */
interface Group {
  readonly topic: string;
  /** The start and the end of each stretch of the waiting bytes that it is owed. */
  readonly bounds: number[];
}
const groupsByName = new Map<string, Group[]>();

function joinGroup(socket: UwsSocket, names: readonly string[]): void {
  const topic = names.join(' ');
  socket.subscribe(topic);
  if (groupsByName.get(names[0]!)?.some((each) => each.topic === topic)) return;
  const group = { topic, bounds: [] };
  for (const name of names) groupsByName.set(name, [...(groupsByName.get(name) ?? []), group]);
}

function publishBatches(): void {
  const events = join(waiting.splice(0));
  if (sharedTopic !== undefined) return app.publish(sharedTopic, events, true);
  const text = events.toString('latin1');
  const owed: Group[] = [];
  for (let start = 0, end = 0; start < text.length; start = end) {
    end = text.indexOf('\n', start) + 1;
    for (const group of groupsByName.get(text.slice(start, text.indexOf(' ', start))) ?? []) {
      const { bounds } = group;
      if (bounds.length === 0) owed.push(group);
      if (bounds.at(-1) === start) bounds[bounds.length - 1] = end;
      else bounds.push(start, end);
    }
  }
  for (const { topic, bounds } of owed) {
    const parts = [];
    for (let at = 0; at < bounds.length; at += 2) parts.push(events.subarray(bounds[at], bounds[at + 1]));
    bounds.length = 0;
    app.publish(topic, join(parts), true);
  }
}

function join(parts: readonly Buffer[]): Buffer {
  return parts.length === 1 ? parts[0]! : Buffer.concat(parts);
}

app.ws('/', {
  compression: 0,
  maxBackpressure: MAX_BACKPRESSURE,
  maxPayloadLength: 2 ** 20,
  message(socket, message) {
    const bytes = new Uint8Array(message);
    if (bytes[0] !== PLUS) {
      // The message is only lent, so it is copied.
      if (waiting.push(Buffer.from(bytes)) > 1) return;
      if (isBatched) setTimeout(publishBatches, BATCH_MS);
      else setImmediate(publishEach);
      return;
    }
    const names = Buffer.from(message, 1).toString().split(' ');
    sharedTopic ??= names.find((name) => name.endsWith('*'));
    if (isBatched) joinGroup(socket, names);
    else for (const name of names) socket.subscribe(name);
    socket.send('+\n', true);
  },
});
listen(app);
