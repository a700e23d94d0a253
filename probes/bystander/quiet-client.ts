// The bystander, in a process of its own. Its arguments are the server's dialect, its port, and a `Route`.
// It prints a line once it has warmed up, measures from the first line that it reads to the second, and prints a `Report`.
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { loadDialect } from './dialect.ts';
import { message, put } from './dialects/millrace.ts';
import { arrange } from './link.ts';
import { LEAKED_ROOM } from './misbehaviour.ts';

/**
 * A round trip is an event to a topic of the client's own, a change of its meta in the room that is leaked, or a write
 * or a read of a record of its own.
 */
export type Route = 'topic' | 'room' | 'write' | 'read';

export type Report =
  | { readonly silentMs: number }
  | {
      readonly ms: number;
      readonly roundTrips: number;
      readonly lost: number;
      readonly p50Ms: number;
      readonly p99Ms: number;
      readonly maxMs: number;
      /** When the worst round trip began, from the start of the misbehaviour. */
      readonly worstAtMs: number;
      /** The longest that this process itself was kept from sending. */
      readonly ownDelayMs: number;
    };

const EVERY_MS = 5;
const WARM_UP_TRIPS = 60;
const SILENCE_LIMIT_MS = 4000;
const [WATCH_ID, JOIN_ID, FIRST_TRIP_ID] = [2, 3, 4];

const [server = '', port, route] = process.argv.slice(2);
const dialect = await loadDialect(server);
const name = route === 'room' ? LEAKED_ROOM : 'quiet';
const rooms = route === 'room' ? dialect.rooms : undefined;
const link = await arrange(
  { dialect, port: Number(port) },
  rooms ? [rooms.watch(WATCH_ID, name), rooms.join(JOIN_ID, name, '-1')] : [dialect.subscribe(WATCH_ID, name)],
);

/** Both are indexed by a round trip's serial number. */
const sentAt: number[] = [];
const tookMs: number[] = [];
let first = Infinity;
let end = Infinity;
let lost = 0;
let ownDelayMs = 0;

link.socket.on('close', () => {
  console.error("the server closed the bystander's connection");
  process.exit(1);
});

if (route === 'write' || route === 'read') link.onAnswer = () => link.onText?.(`${tookMs.length}`);

link.onText = (text) => {
  const [serial, now] = [Number(text), performance.now()];
  // A room may merge notices, so that a later one stands for those before it.
  if (!rooms) lost += Math.max(0, serial - tookMs.length);
  while (tookMs.length <= serial) {
    tookMs.push(now - sentAt[tookMs.length]!);
    if (tookMs.length === WARM_UP_TRIPS) console.log('{}');
  }
  if (tookMs.length >= end) finish(summarize());
};

// It sends whether or not it has had answers, so a stall counts once for each round trip that it delays.
const timer = setInterval(() => {
  const [serial, now] = [sentAt.length, performance.now()];
  if (now - (sentAt[tookMs.length] ?? now) > SILENCE_LIMIT_MS) return finish({ silentMs: SILENCE_LIMIT_MS });
  if (serial > first) ownDelayMs = Math.max(ownDelayMs, now - sentAt.at(-1)! - EVERY_MS);
  sentAt.push(now);
  link.post(request(FIRST_TRIP_ID + serial, `${serial}`));
}, EVERY_MS);

function request(id: number, text: string): Buffer {
  if (route === 'write') return put(id, name, text);
  if (route === 'read') return message('Get', id, name);
  return rooms ? rooms.setMeta(id, JOIN_ID, text) : dialect.publish(id, name, text);
}

function summarize(): Report {
  const trips = tookMs.slice(first, end);
  const sorted = trips.toSorted((a, b) => a - b);
  const percentile = (share: number) => sorted[Math.ceil(share * sorted.length) - 1]!;
  return {
    ms: sentAt[end - 1]! - sentAt[first]!,
    roundTrips: trips.length,
    lost,
    p50Ms: percentile(0.5),
    p99Ms: percentile(0.99),
    maxMs: percentile(1),
    worstAtMs: sentAt[first + trips.indexOf(percentile(1))]! - sentAt[first]!,
    ownDelayMs,
  };
}

function finish(report: Report): void {
  clearInterval(timer);
  link.onText = undefined;
  console.log(JSON.stringify(report));
}

const input = createInterface({ input: process.stdin }).on('close', () => process.exit());
await once(input, 'line');
first = sentAt.length;
await once(input, 'line');
end = sentAt.length + 1;
