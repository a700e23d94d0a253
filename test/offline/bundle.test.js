import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import { build } from 'esbuild';
import { root } from '../../scripts/support/shell.js';

const APPLICATION = `import { createClient } from 'millrace/client'; globalThis.client = createClient('ws://localhost');`;

/** What the compiled client has for the store's sake: the loader, the option, the hooks and the count of pending writes. */
const FOR_THE_STORE = [
  [/\(\) => import\(.*start.*\)/g, 'undefined'],
  [/[\w.#]*\b(offline\?\.\w+|countPending(?=\(-?1))\([^()]*\)/g, 'void 0'],
  [
    /^ {4}(if \(offline\b|async stored|async clearOffline|showStored|countPending|get pendingWrites)[^]*?^ {4}\}$/gm,
    '',
  ],
  [/if \((\w+\.offlineLoading|event === 'pending')\)\n.*\n(\s*else)?/g, ''],
  [/^ +(offline|offlineLoading|helloToken|hasStoredCopies|pendingWrites|pendingListeners|#isPendingDue)\b.*;$/gm, ''],
  [/const offline = .*|await session.offline.*|this.helloToken = .*|this.hasStoredCopies \|\|/g, ''],
];

/** Bundles an application with code splitting. Returns the modules and the gzipped bytes that it loads at its start. */
async function loadedAtStart(plugins = []) {
  const { metafile, outputFiles } = await build({
    stdin: { contents: APPLICATION, resolveDir: root },
    absWorkingDir: root,
    outdir: 'out',
    bundle: true,
    splitting: true,
    minify: true,
    format: 'esm',
    write: false,
    metafile: true,
    plugins,
  });
  const paths = new Set(['out/stdin.js']);
  for (const path of paths) {
    for (const each of metafile.outputs[path].imports) if (each.kind === 'import-statement') paths.add(each.path);
  }
  const files = [...paths].map((path) => outputFiles.find((file) => file.path.endsWith(path)).contents);
  const modules = [...paths].flatMap((path) => Object.keys(metafile.outputs[path].inputs));
  return { modules, bytes: files.reduce((sum, file) => sum + gzipSync(file).length, 0) };
}

describe('an application that does not use the offline store', () => {
  it('loads none of its code, and under 1 KB for being able to', async () => {
    const unused = new Set(FOR_THE_STORE);
    const strip = (source, rule) => source.replace(rule[0], () => (unused.delete(rule), rule[1]));
    const withoutStore = {
      name: 'without-store',
      setup: (bundler) =>
        bundler.onLoad({ filter: /dist.client/ }, ({ path }) => ({
          contents: FOR_THE_STORE.reduce(strip, readFileSync(path, 'utf8')),
        })),
    };
    const [split, without] = [await loadedAtStart(), await loadedAtStart([withoutStore])];
    assert.deepEqual(
      split.modules.filter((path) => path.includes('client/offline/')),
      ['dist/client/offline/load.js'],
    );
    assert.deepEqual([...unused], []);
    assert.ok(split.bytes - without.bytes < 1000, `${split.bytes} against ${without.bytes} bytes`);
  });
});
