import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { posix } from 'node:path';

const SOURCE = new URL('../../src/', import.meta.url);

const ADAPTERS = ['local', 'redis', 'upstream'];

/** Each part may import those before it. A file belongs to the longest name that its path starts with. */
const SERVER_PARTS = [
  'support/',
  'config/',
  'core/',
  'json/',
  'access/',
  'adapters/',
  'connection/',
  'origin/',
  'features/',
  'stats/',
  'transfer/',
  'node/',
  'http/',
  'uws/',
  '',
  'workers/',
  'cli/',
].map((part) => `server/${part}`);

/** The other parts that each part may import. */
const ALLOWED = {
  'protocol/': [],
  'session/': ['protocol/'],
  'client/': ['protocol/', 'session/'],
  'react/': ['protocol/', 'client/'],
  // It checks its settings with the server's schemas.
  'probe/': ['protocol/', 'session/', 'client/', 'server/config/'],
  ...Object.fromEntries(
    SERVER_PARTS.map((part, index) => [part, ['protocol/', 'session/', ...SERVER_PARTS.slice(0, index)]]),
  ),
};
ALLOWED['server/'].push('client/');
ALLOWED['server/cli/'].push('client/', 'probe/');

/** The other features that a feature may import. */
const FEATURES_USED = {
  events: ['history'],
  logins: ['records'],
  records: ['history'],
  changes: ['records'],
  queries: ['records'],
};

const longestFirst = Object.keys(ALLOWED).toSorted((a, b) => b.length - a.length);
const partOf = (file) => longestFirst.find((part) => file.startsWith(part));
const featureOf = (file) => /^server\/features\/(\w+)\//.exec(file)?.[1];
/** Which adapter a file belongs to, in `adapters/` or in a feature. */
const adapterOf = (file) =>
  ADAPTERS.find((name) => new RegExp(`^server/(adapters|features/\\w+)/${name}\\b`).test(file));

function importsOf(file) {
  const text = readFileSync(new URL(file, SOURCE), 'utf8');
  const paths = Array.from(text.matchAll(/(?:from |import |import\()'(\.[^']*)'/g), ([, path]) => path);
  return paths.map((path) => posix.join(posix.dirname(file), path));
}

describe('the source', () => {
  const files = readdirSync(SOURCE, { recursive: true }).filter((file) => file.endsWith('.ts'));
  const imports = files.flatMap((file) => importsOf(file).map((target) => ({ file, target })));
  const assertAll = (isAllowed) =>
    assert.deepEqual(
      imports.filter((each) => !isAllowed(each)),
      [],
    );

  it('has every folder in a part', () => {
    const isStray = (file) => !partOf(file) || (partOf(file) === 'server/' && posix.dirname(file) !== 'server');
    assert.deepEqual(files.filter(isStray), []);
  });

  it('imports only in the directions that its parts allow', () => {
    assert.ok(imports.length > files.length);
    assertAll(({ file, target }) => [partOf(file), ...ALLOWED[partOf(file)]].includes(partOf(target)));
  });

  it('keeps each feature to itself', () => {
    assertAll(({ file, target }) => {
      const [from, to] = [featureOf(file), featureOf(target)];
      return !from || !to || from === to || FEATURES_USED[from]?.includes(to);
    });
  });

  it('uses an adapter only within that adapter, and where a node or a command chooses one', () => {
    const chooses = (file) => ['server/node/', 'server/cli/'].includes(partOf(file));
    assertAll(({ file, target }) => !adapterOf(target) || adapterOf(target) === adapterOf(file) || chooses(file));
  });

  it('keeps the adapters from knowing connections', () => {
    const isAboveAdapters = (target) => ['server/connection/', 'server/origin/'].includes(partOf(target));
    assertAll(({ file, target }) => !adapterOf(file) || !isAboveAdapters(target));
  });

  it('has no circle of imports, not even of types', () => {
    const checked = new Set();
    const visit = (file, path) => {
      assert.ok(!path.includes(file), [...path.slice(path.indexOf(file)), file].join(' → '));
      if (checked.has(file)) return;
      for (const target of importsOf(file)) visit(target, [...path, file]);
      checked.add(file);
    };
    for (const file of files) visit(file, []);
  });
});
