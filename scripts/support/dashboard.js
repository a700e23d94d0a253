import { copyFileSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { root, ScriptError } from './shell.js';

const OUTPUT = 'dist/dashboard';

/** Bundles the dashboard for browsers. It needs the compiled client, and its types are checked by `npm run typecheck`. */
export async function bundleDashboard() {
  const { build } = await import('esbuild');
  const { metafile } = await build({
    absWorkingDir: root,
    entryPoints: [
      { in: 'dashboard/main.tsx', out: 'app' },
      { in: 'dashboard/styles/app.css', out: 'app' },
    ],
    outdir: OUTPUT,
    // The page's content policy forbids eval, which msgpackr's usual build tries as it loads.
    alias: { '#msgpackr': 'msgpackr/unpack-no-eval' },
    // Only DDSketch's toProto and fromProto load this, and neither is used.
    external: ['protobufjs/minimal'],
    banner: { js: '// The licences of the libraries in this file are in licences.txt.' },
    bundle: true,
    minify: true,
    metafile: true,
    format: 'esm',
    target: 'es2023',
    logLevel: 'warning',
  }).catch((/** @type {unknown} */ cause) => {
    throw new ScriptError('the dashboard could not be bundled: see the errors above', { cause });
  });
  for (const file of ['index.html', 'icon.svg']) copyFileSync(join(root, 'dashboard', file), join(root, OUTPUT, file));
  writeFileSync(join(root, OUTPUT, 'licences.txt'), licencesOf(Object.keys(metafile.inputs)));
}

/** @param {string[]} inputs The files in a bundle. */
function licencesOf(inputs) {
  const folders = new Set(inputs.flatMap((input) => /^node_modules\/(?:@[^/]+\/)?[^/]+/.exec(input) ?? []));
  const texts = [...folders].flatMap((folder) =>
    readdirSync(join(root, folder))
      .filter((file) => /^(licen[cs]e|notice)/i.test(file))
      .map((file) => `${folder}/${file}\n\n${readFileSync(join(root, folder, file), 'utf8')}`),
  );
  return texts.join('\n\n');
}
