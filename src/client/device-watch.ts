// Follows the device and the page on behalf of all clients. When the network changes or the device sleeps, a socket often
// dies without any event, and heartbeats would take a minute to show that.

import { readClock } from '../session/clock.ts';
import { inBackground, type Timer } from '../session/timers.ts';
import type { ClientSession } from './client-session.ts';
import type { FlushTracker } from './flush-tracker.ts';

const TICK_MS = 500;
/** Two ticks that are further apart than this mean that the device slept, or that the page was frozen. */
const PAUSE_MS = 3000;
/** A hidden page may get only one tick a minute, so after a shorter pause its connections are checked when it shows. */
const HIDDEN_PAUSE_MS = 90_000;

const watched = new Map<ClientSession, FlushTracker>();
let timer: Timer | undefined;
/** Set while the page is about to enter the back/forward cache. */
let suspension: Timer | undefined;
let lastTick = 0;
let hasPaused = false;

const HANDLERS: Record<string, (event: Partial<PageTransitionEvent>) => void> = {
  // Attempts go on while the browser is offline, since a node on this machine can still be reached.
  offline: () => forEachSession((session) => session.startOver('the network is offline')),
  online: checkAll,
  visibilitychange: tick,
  // The page's own listeners may still send something, so it is suspended after them: when it freezes, at the latest.
  pagehide: ({ persisted }) => persisted && (suspension = setTimeout(setSuspended, 0, true)),
  freeze: () => suspension && setSuspended(true),
  pageshow: ({ persisted }) => persisted && setSuspended(false),
};

/** Watches over the session's connection until the session is closed. */
export function watchDevice(session: ClientSession, flushes: FlushTracker): void {
  if (watched.size === 0) start();
  watched.set(session, flushes);
  session.listeners.add({ onClose: () => watched.delete(session) && watched.size === 0 && stop() });
}

function start(): void {
  lastTick = readClock();
  timer = inBackground(setInterval(tick, TICK_MS));
  // The listeners capture, since `freeze` goes to the document and does not bubble.
  for (const type in HANDLERS) globalThis.addEventListener?.(type, HANDLERS[type]!, true);
}

function stop(): void {
  clearInterval(timer);
  for (const type in HANDLERS) globalThis.removeEventListener?.(type, HANDLERS[type]!, true);
}

function tick(): void {
  const now = readClock();
  const pauseMs = now - lastTick;
  lastTick = now;
  hasPaused ||= pauseMs > PAUSE_MS;
  if (!hasPaused || (globalThis.document?.hidden && pauseMs < HIDDEN_PAUSE_MS)) return;
  hasPaused = false;
  checkAll();
}

function checkAll(): void {
  for (const [session, flushes] of Array.from(watched)) {
    if (session.status === 'open') session.expectAnswer(flushes.confirm());
    else session.startOver('the network may have changed');
  }
}

/** A page in the back/forward cache cannot answer, so it must not stay in rooms or be given calls. */
function setSuspended(isSuspended: boolean): void {
  clearTimeout(suspension);
  suspension = undefined;
  forEachSession((session) => session.setSuspended(isSuspended));
}

function forEachSession(call: (session: ClientSession) => void): void {
  Array.from(watched.keys()).forEach(call);
}
