import { createHash } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { root } from './shell.js';

/**
 * Runs `build` unless it last succeeded on the very same inputs. Contents are compared rather than times, so a
 * deleted file or a switch of branch counts, and a `touch` does not. Paths are relative to the project's root.
 * @param {object} step
 * @param {string[]} step.inputs Files and folders that the result depends on.
 * @param {string} step.output The last file that `build` writes.
 * @param {string} step.stamp The file that remembers the inputs.
 * @param {() => Promise<void>} build
 */
export async function buildIfStale({ inputs, output, stamp }, build) {
  const stampFile = join(root, stamp);
  // Taken before the build, so that an edit made meanwhile leaves the result stale.
  const current = fingerprint(inputs);
  if (existsSync(join(root, output)) && existsSync(stampFile) && readFileSync(stampFile, 'utf8') === current) return;
  rmSync(stampFile, { force: true });
  await build();
  writeFileSync(stampFile, current);
}

/** @param {string[]} inputs */
function fingerprint(inputs) {
  const hash = createHash('sha256').update(`${process.platform} ${process.arch}\0`);
  for (const file of inputs.flatMap(filesIn)) hash.update(`${file}\0`).update(readFileSync(join(root, file)));
  return hash.digest('hex');
}

/**
 * @param {string} path
 * @returns {string[]}
 */
function filesIn(path) {
  if (!statSync(join(root, path)).isDirectory()) return [path];
  return readdirSync(join(root, path))
    .filter((name) => !name.startsWith('.')) // Editors' swap and lock files.
    .toSorted()
    .flatMap((name) => filesIn(join(path, name)));
}
