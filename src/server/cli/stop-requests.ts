// The ways in which a long-running command is told to stop.

/** Windows has no SIGTERM to send. There, SIGBREAK is Ctrl-Break, and SIGHUP means that the console is being closed. */
const STOP_SIGNALS: readonly NodeJS.Signals[] =
  process.platform === 'win32' ? ['SIGINT', 'SIGTERM', 'SIGBREAK', 'SIGHUP'] : ['SIGINT', 'SIGTERM'];

/** What a process manager such as PM2 sends over Node's IPC channel where it cannot send a signal. */
const STOP_MESSAGE = 'shutdown';

/**
 * Calls `listener` for each request to stop, with its signal, or with SIGTERM for the message. It stays installed,
 * because under npm one Ctrl-C arrives twice: from the terminal, and from npm.
 */
export function onStopRequest(listener: (signal: NodeJS.Signals) => void): void {
  for (const signal of STOP_SIGNALS) process.on(signal, () => listener(signal));
  process.on('message', (message) => {
    if (message === STOP_MESSAGE) listener('SIGTERM');
  });
}
