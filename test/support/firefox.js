// Drives the system's Firefox over WebDriver BiDi. Playwright needs a patched build, or commands that no release has yet.
import { spawn } from 'node:child_process';
import { EventEmitter, once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { WebSocket } from 'ws';
import { findTool } from './system-tools.js';
import { until } from './wait.js';

/** Keeps Firefox off the network: it resolves no name but localhost. */
const PREFERENCES = { 'network.dns.disabled': true, 'network.trr.mode': 5, 'dom.ipc.processPrelaunch.enabled': false };

/**
 * Starts Firefox, headless and with a new profile. The suite calls `needs('firefox')`, and closes it. Its pages have the
 * few methods of Playwright's that the tests use, and exchange values as JSON.
 */
export async function launchFirefox(preferences) {
  const profile = mkdtempSync(join(tmpdir(), 'millrace-firefox-'));
  const lines = Object.entries({ ...PREFERENCES, ...preferences }).map(
    (pair) => `user_pref(${JSON.stringify(pair).slice(1, -1)});`,
  );
  writeFileSync(join(profile, 'user.js'), lines.join('\n'));
  const args = ['--headless', '--no-remote', '--profile', profile, '--remote-debugging-port', '0'];
  const firefox = spawn(findTool('firefox'), args, { stdio: ['ignore', 'ignore', 'pipe'] });
  const exited = once(firefox, 'exit');
  let output = '';
  firefox.stderr.on('data', (text) => (output += text));
  let socket;
  const close = async () => {
    socket?.terminate();
    firefox.kill();
    await exited;
    firefox.stderr.destroy();
    rmSync(profile, { recursive: true, force: true, maxRetries: 5 });
  };

  const messages = new EventEmitter();
  let lastId = 0;
  async function send(method, params) {
    const id = ++lastId;
    socket.send(JSON.stringify({ id, method, params }));
    const [reply] = await once(messages, String(id));
    if (reply.error) throw new Error(`${method}: ${reply.error}: ${reply.message}`);
    return reply.result;
  }

  try {
    const [, url] = await until(() => /listening on (ws:\S+)\s/.exec(output), 45_000);
    socket = new WebSocket(`${url}/session`);
    socket.on('message', (text) => {
      const message = JSON.parse(text);
      messages.emit(String(message.id ?? message.method), message);
    });
    await once(socket, 'open');
    await send('session.new', { capabilities: { alwaysMatch: { unhandledPromptBehavior: { default: 'ignore' } } } });
    await send('session.subscribe', { events: ['browsingContext.userPromptOpened'] });
  } catch (cause) {
    await close();
    throw new Error(`Firefox did not start: ${output}`, { cause });
  }
  return {
    close,
    newPage: async () => pageOf((await send('browsingContext.create', { type: 'tab' })).context, send, messages),
  };
}

function pageOf(context, send, messages) {
  let url = 'about:blank';
  let isClosed = false;
  const page = {
    url: () => url,
    isClosed: () => isClosed,
    goto: (to) => send('browsingContext.navigate', { context, url: (url = to), wait: 'complete' }),
    reload: () => send('browsingContext.reload', { context, wait: 'complete' }),
    close() {
      isClosed = true;
      return send('browsingContext.close', { context });
    },
    async evaluate(work, argument) {
      const expression = `(async () => JSON.stringify(await (${work})(${JSON.stringify(argument)})))()`;
      const { result, exceptionDetails } = await send('script.evaluate', {
        expression,
        target: { context },
        awaitPromise: true,
      });
      if (exceptionDetails) throw new Error(exceptionDetails.text);
      return result.value && JSON.parse(result.value);
    },
    /** Shows an alert, and resolves to the function that dismisses it. */
    async openDialog() {
      await Promise.all([
        once(messages, 'browsingContext.userPromptOpened'),
        page.evaluate(() => void setTimeout(() => alert(''))),
      ]);
      return () => send('browsingContext.handleUserPrompt', { context });
    },
  };
  return page;
}
