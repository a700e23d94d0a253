import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';

const parent = realpathSync(mkdtempSync(join(tmpdir(), 'millrace-test-')));
process.on('exit', () => rmSync(parent, { recursive: true, force: true }));

/** Makes a folder that is removed when the run ends. `files` maps relative paths to their contents. */
export function temporaryFolder(files = {}) {
  const folder = mkdtempSync(join(parent, 'a folder '));
  for (const [path, contents] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), contents);
  }
  return folder;
}
