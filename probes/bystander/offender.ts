// Plays one misbehaviour. Its arguments are the server's dialect, its port, the misbehaviour and its size.
// It prints a line once it is ready, and plays when it reads one. Then it disconnects, and prints a `Played`.
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { loadDialect } from './dialect.ts';
import { emptyOutcome, type Outcome } from './link.ts';
import * as overHttp from './over-http.ts';
import * as overWebSocket from './over-websocket.ts';
import * as withRecords from './with-records.ts';
import { resetAll } from './socket.ts';

const PLAY_LIMIT_MS = 6000;

const misbehaviours = { ...overHttp, ...overWebSocket, ...withRecords };
export type MisbehaviourName = keyof typeof misbehaviours;

export interface Played extends Outcome {
  readonly playedMs: number;
  /** Whether the time ran out before the server had answered everything. */
  readonly isCutShort: boolean;
  /** Whether this process filled its core, so that a faster one might hurt more. */
  readonly loadBound: boolean;
}

const [server = '', port, name, size] = process.argv.slice(2);
const input = createInterface({ input: process.stdin }).on('close', () => process.exit());
const outcome = emptyOutcome();
const stage = { server, dialect: await loadDialect(server), port: Number(port), size: Number(size), outcome };
const play = await misbehaviours[name as MisbehaviourName](stage);
console.log('{}');

await once(input, 'line');
const [began, cpuBefore] = [performance.now(), process.cpuUsage()];
const isCutShort = await Promise.race([sleep(PLAY_LIMIT_MS, true), play().then(() => false)]);
const [playedMs, { user, system }] = [performance.now() - began, process.cpuUsage(cpuBefore)];
const played: Played = { ...outcome, playedMs, isCutShort, loadBound: (user + system) / 1000 > 0.9 * playedMs };
resetAll();
console.log(JSON.stringify(played));
