import assert from 'node:assert/strict';
import { gzipSync } from 'node:zlib';
import { build } from 'esbuild';
import { root } from '../../scripts/support/shell.js';

const APPLICATION = `import { createClient } from 'millrace/client'; globalThis.client = createClient('ws://localhost');`;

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
    const withoutStore = {
      name: 'without-store',
      setup: (bundler) =>
        bundler.onLoad({ filter: /offline.load\.js$/ }, () => ({ contents: 'export let loadStore;' })),
    };
    const [split, without] = [await loadedAtStart(), await loadedAtStart([withoutStore])];
    assert.deepEqual(
      split.modules.filter((path) => path.includes('client/offline/')),
      ['dist/client/offline/load.js'],
    );
    assert.ok(split.bytes - without.bytes < 1000, `${split.bytes} against ${without.bytes} bytes`);
  });
});
