// Follows docs/tutorial.md as a reader would: saves its files, runs its commands in a shell, and uses the page in
// Chromium. Only the port is changed. It installs from the registry, so it is a part of `npm run check:package`.
import assert from 'node:assert/strict';
import { appendFileSync, cpSync, existsSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { root } from '../../scripts/support/shell.js';
import { launchBrowser } from '../support/browser.js';
import { readPage } from '../support/docs.js';
import { temporaryFolder } from '../support/folders.js';
import { freePort, stopProcesses, TestProcess } from '../support/processes.js';
import { needs } from '../support/system-tools.js';
import { until } from '../support/wait.js';
import { startNginx } from '../transports/nginx.js';
import { run } from './toolchains.js';

const START = 'node server.mjs';
const QUIET_NPM = { npm_config_audit: 'false', npm_config_fund: 'false', npm_config_prefer_offline: 'true' };

/** The code blocks of each numbered section, each with the paragraph that says what to do with it. */
function readSteps(page) {
  const sections = page.split(/^## /m).filter((section) => /^\d+\. /.test(section));
  return sections.map((section) =>
    [...section.matchAll(/((?:^.+\n)+)\n```(\w+)\n([^]*?)^```$/gm)].map(([, paragraph, language, code]) => ({
      instruction: paragraph.replaceAll('\n', ' ').trim(),
      language,
      code,
    })),
  );
}

describe('the tutorial @slow', function () {
  this.timeout(400_000);
  this.bail(true);
  needs('chromium');
  needs('nginx');
  needs('openssl');
  let port, steps, cwd, browser, server, output, ada, bo, hostToken;

  before(async () => {
    port = await freePort();
    const page = readPage('docs/tutorial.md');
    steps = readSteps(page.replaceAll('3000', port));
    assert.equal(steps.flat().length, page.match(/^```\w/gm).length);
    cwd = temporaryFolder();
    symlinkSync(root, join(cwd, 'millrace'));
    browser = await launchBrowser();
  });
  after(async () => {
    await browser?.close();
    await stopProcesses();
  });

  async function stopServer(signal = 'SIGINT') {
    await server?.stop(signal);
  }

  async function startServer(command = START, options = { cwd }) {
    await stopServer();
    const [program, ...args] = command.split(' ');
    server = new TestProcess(program, args, options);
    await server.waitFor('stdout', /^Open http/m, 60_000);
  }

  async function runLine(line) {
    if (line === START) return startServer();
    if (line.startsWith('cd ')) cwd = join(cwd, line.slice('cd '.length));
    else output = (await run(['sh', '-c', line], { cwd, env: QUIET_NPM })).stdout;
  }

  async function follow(blocks) {
    for (const { instruction, language, code } of blocks) {
      const named = (pattern) => pattern.exec(instruction)?.[1];
      const saved = named(/Save this as `(\S+)`:$/) ?? named(/Replace `(\S+)` with this:$/);
      const extended = named(/Add this to the end of `(\S+)`:$/);
      const changed = named(/Change one line of `(\S+)`:$/);
      if (saved) writeFileSync(join(cwd, saved), code);
      else if (extended) appendFileSync(join(cwd, extended), code);
      else if (changed) {
        const [, before, after] = /^-(.*)\n\+(.*)\n$/.exec(code);
        writeFileSync(join(cwd, changed), readFileSync(join(cwd, changed), 'utf8').replace(before, after));
      } else {
        assert.equal(language, 'sh', instruction);
        for (const line of code.trim().split('\n')) await runLine(line);
      }
    }
  }

  /** The title's record replaces whatever was typed before it has loaded. */
  async function loaded(page) {
    await shows(page, 'Connection: open');
    await page.evaluate(async () => {
      await (await import('/connection.js')).client.records.open('title').ready;
    });
  }

  /** Each visitor has storage of its own, like a private window. */
  async function visit(url = `http://localhost:${port}`) {
    const page = await browser.newPage({ ignoreHTTPSErrors: true });
    await page.goto(url);
    await loaded(page);
    return page;
  }

  async function reloadBoth() {
    for (const page of [ada, bo]) {
      await page.reload();
      await loaded(page);
    }
  }

  const shows = (page, text) => page.getByText(text).waitFor();
  const hasTitle = (page, title) => until(async () => (await page.getByLabel('Title').inputValue()) === title);
  const click = (page, question, name) =>
    page.getByRole('listitem').filter({ hasText: question }).getByRole('button', { name }).click();

  async function enter(page, label, text) {
    await page.getByLabel(label).fill(text);
    await page.getByLabel(label).press('Enter');
  }

  async function lists(page, ...expected) {
    const rows = () => page.getByRole('listitem').allTextContents();
    await until(async () => (await rows()).join() === expected.map((row) => `${row} Answered`).join());
  }

  it('1. installs the package from a clone', async () => {
    await follow(steps[0]);
    const { dependencies } = JSON.parse(readFileSync(join(cwd, 'package.json'), 'utf8'));
    assert.match(dependencies.millrace, /^file:millrace-.*\.tgz$/);
  });

  it('2. connects a page, which reconnects after a restart', async () => {
    await follow(steps[1]);
    [ada, bo] = [await visit(), await visit()];
    await stopServer();
    await shows(ada, 'Connection: reconnecting');
    await startServer();
    await shows(ada, 'Connection: open');
  });

  it('3. shares a record between two windows and the command line', async () => {
    const [code, ...commands] = steps[2];
    await follow([code]);
    await reloadBoth();
    await enter(ada, 'Title', 'Rivers');
    await hasTitle(bo, 'Rivers');
    await follow(commands);
    for (const page of [ada, bo]) await hasTitle(page, 'Ask the team');
  });

  it('4. ranks the questions by their votes', async () => {
    await follow(steps[3]);
    await reloadBoth();
    await enter(ada, 'Question', 'Why?');
    await lists(ada, '▲ 0 Why?');
    await click(ada, 'Why?', '▲');
    await enter(ada, 'Question', '<b>How?</b>');
    await lists(ada, '▲ 1 Why?', '▲ 0 <b>How?</b>');
    await click(ada, 'How?', '▲');
    await bo.getByRole('listitem').filter({ hasText: '▲ 1 <b>How?</b>' }).waitFor();
    await click(bo, 'How?', '▲');
    for (const page of [ada, bo]) await lists(page, '▲ 2 <b>How?</b>', '▲ 1 Why?');
  });

  it('5. shows who is here, and who is typing', async () => {
    await follow(steps[4]);
    await reloadBoth();
    await ada.getByLabel('Question').click();
    await shows(bo, '2 here, 1 typing.');
    await ada.goto('about:blank');
    await shows(bo, '1 here, 0 typing.');
    await ada.goBack();
  });

  it('6. lets a guest ask and vote once, and the host do the rest', async () => {
    await follow(steps[5]);
    hostToken = output.trim();
    await reloadBoth();
    await enter(ada, 'Question', 'When?');
    await click(bo, 'When?', '▲');
    await lists(ada, '▲ 1 When?');
    await click(ada, 'When?', 'Answered');
    await ada.getByRole('alert').getByText('questions/').waitFor();
    await server.waitFor('stderr', /Denied write on .*questions\/.* by rules\[1]/);
    await enter(ada, 'Title', 'Mine');
    await ada.getByRole('alert').getByText('title').waitFor();
    await hasTitle(ada, '');

    await bo.reload();
    const codes = await bo.evaluate(async () => {
      const { records } = (await import('/connection.js')).client;
      const [name] = await records.list('questions/*');
      const { value } = await records.get(name);
      const attempts = [
        records.set(name, { ...value, votes: 2, voters: [...value.voters, ...value.voters] }),
        records.set(name, { text: 'Overwritten', votes: 0, voters: [] }),
        records.set('questions/ahead', { text: 'First!', votes: 9, voters: [] }),
        records.set('elsewhere', 1),
      ];
      return (await Promise.allSettled(attempts)).map(({ reason }) => reason?.code);
    });
    assert.deepEqual(codes, ['DENIED', 'DENIED', 'DENIED', 'DENIED']);

    const host = await visit(`http://localhost:${port}/#${hostToken}`);
    await enter(host, 'Title', 'Mills');
    await hasTitle(ada, 'Mills');
    await click(host, 'When?', 'Answered');
    await lists(ada);
    await host.close();
  });

  it('7. keeps a question when the server is killed, and exports it', async () => {
    await follow(steps[6].slice(0, -1));
    await reloadBoth();
    await enter(ada, 'Question', 'Where?');
    await lists(bo, '▲ 0 Where?');
    await stopServer('SIGKILL');
    await startServer();
    await reloadBoth();
    await lists(bo, '▲ 0 Where?');
    await stopServer();
    await follow(steps[6].slice(-1));
    assert.match(readFileSync(join(cwd, 'backup.jsonl'), 'utf8'), /Where\?/);
  });

  it("8. runs from a copy, with the service's command and variables, behind nginx with TLS", async () => {
    const [install, service, upstream] = steps[7];
    const copy = temporaryFolder();
    cpSync(cwd, copy, {
      recursive: true,
      filter: (path) => !['node_modules', 'data', '.env'].includes(basename(path)),
    });
    cwd = copy;
    await follow([install]);
    // npm ci compiles a package that has a binding.gyp, whatever its package.json says.
    assert.ok(!existsSync(join(copy, 'node_modules/millrace/build')), 'npm ci compiled the core');

    const stateFolder = temporaryFolder();
    symlinkSync(copy, join(stateFolder, 'application'));
    const command = /^ExecStart=(.*)/.exec(service.code)[1].replace('/opt/questions', 'application');
    await startServer(command, { cwd: stateFolder, env: { MILLRACE_SECRET: 'the secret of the service'.repeat(2) } });
    const withUpstream = (config) => config.replace(/server 127.*\n/, upstream.code);
    const { httpUrl } = await startNginx({ port }, withUpstream, '/live');

    const [asker, reader] = [await visit(httpUrl), await visit(httpUrl)];
    await enter(asker, 'Question', 'Who?');
    await lists(reader, '▲ 0 Who?');
  });
});
