import assert from 'node:assert/strict';
import { existsSync, readdirSync } from 'node:fs';
import { posix } from 'node:path';
import { CLOSE_REASONS } from '../../dist/server/connection/close-reasons.js';
import { codeBlocks, readPage, tableRows } from '../support/docs.js';
import { startNode } from '../support/nodes.js';
import { runScript, stopProcesses } from '../support/processes.js';

const fromRoot = (path) => new URL(`../../${path}`, import.meta.url);
const pages = readdirSync(fromRoot('docs'))
  .map((name) => `docs/${name}`)
  .filter((path) => path.endsWith('.md'));
const examples = readdirSync(fromRoot('examples')).map((name) => `examples/${name}`);

const readmes = [...examples, 'probes']
  .map((folder) => `${folder}/README.md`)
  .filter((path) => existsSync(fromRoot(path)));
const allPages = ['README.md', 'CONTRIBUTING.md', ...pages, ...readmes];

describe('the manual', () => {
  afterEach(stopProcesses);

  for (const [page, output] of [
    ['docs/events.md', /^fx\/gbpusd 1.34325\nfx\/eurusd 1.1712\n$/],
    ['docs/client.md', /^open\nclosed\n$/],
    ['docs/queries.md', /^scores\/bo,scores\/ada of 3\nscores\/ada,scores\/cy of 3\n$/],
    ['docs/configuration.md', /^ws:\/\/127.0.0.1:\d+\n$/],
  ]) {
    it(`opens ${page} with an example that runs`, async () => {
      const { port } = await startNode();
      const { code, stdout, stderr } = await runScript(codeBlocks(page, 'js')[0].replaceAll('6020', port));
      assert.equal(code, 0, stderr);
      assert.match(stdout, output);
    });
  }

  it('links only to files and headings that exist', () => {
    const anchorsOf = (page) =>
      [
        ...readPage(page)
          .replaceAll(/^```[^]*?^```/gm, '')
          .matchAll(/^#+ (.*)/gm),
      ].map(([, title]) =>
        title
          .toLowerCase()
          .replaceAll(/[^\w -]/g, '')
          .replaceAll(' ', '-'),
      );
    for (const page of allPages) {
      for (const [link, file, anchor] of readPage(page).matchAll(/\]\((?!https?:)([^\s#)]*)(?:#([^\s)]+))?\)/g)) {
        const target = file ? posix.join(posix.dirname(page), file) : page;
        assert.ok(existsSync(fromRoot(target)), `${page} has ${link}`);
        if (anchor) assert.ok(anchorsOf(target).includes(anchor), `${page} has ${link}`);
      }
    }
  });

  it("never installs the package by its bare name, which on the registry is not this project's", () => {
    const install = /\b(?:npm|pnpm|yarn|bun) (?:install|i|add)\b[^\n#`]* millrace(?![\w./-]|@file:)/;
    for (const page of allPages) assert.doesNotMatch(readPage(page), install, page);
  });

  it('is listed whole in the README, with every example', () => {
    const readme = readPage('README.md');
    assert.deepEqual(
      [...pages, ...examples].filter((path) => !readme.includes(`](${path})`)),
      [],
    );
  });

  it('describes the architecture by files that exist', () => {
    const page = 'docs/architecture.md';
    const walkthroughs = ['How one event travels', 'How one write travels'];
    const steps = walkthroughs.flatMap((heading) => tableRows(page, heading).map(([, path]) => path));
    const parts = tableRows(page, 'The source').flatMap(([first]) => first.split(', '));
    const inFeature = (part) => (part.includes('/') ? part : `server/features/presence/${part}`);
    for (const path of [...steps, ...parts.map(inFeature)]) {
      assert.ok(existsSync(fromRoot(`src/${path}`)), path);
    }
  });

  it('has every error code, and no other', () => {
    const [, union] = /type ErrorCode =(.*?);/s.exec(readPage('src/protocol/errors.ts'));
    assert.deepEqual(new Set(tableRows('docs/errors.md', 'Codes').map(([code]) => code)), new Set(union.match(/\w+/g)));
  });

  it('has every reason for closing a connection, with its codes', () => {
    const rows = tableRows('docs/errors.md', 'Why a node closes a connection');
    const actual = Object.entries(CLOSE_REASONS).map(
      ([name, { status, code, reconnect }]) => `${name} ${status} ${code} ${reconnect ? 'yes' : 'no'}`,
    );
    assert.deepEqual(new Set(rows.map((row) => row.slice(0, 4).join(' '))), new Set(actual));
  });
});
