import { execFile } from 'node:child_process';
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { root } from '../../scripts/support/shell.js';
import { buildIfStale } from '../../scripts/support/staleness.js';
import { findTool } from '../support/system-tools.js';

export const COMPILE_MS = 5 * 60_000;
export const run = promisify(execFile);

const FLAGS = [
  '-std=c++20',
  '-gline-tables-only',
  '-D_GLIBCXX_ASSERTIONS',
  '-fno-sanitize-recover=all',
  '-Isrc/native',
];

/**
 * Compiles `main`, from this folder, under AddressSanitizer and UBSan, unless nothing has changed since the last time.
 * `parts` are modules of the core and `extras` more files from here. Resolves with the program's path.
 */
export async function compile(main, { parts, extras = [], flags = [] }) {
  const output = `build/sanitized/${main.replace(/\.cc$/, '')}`;
  // As one translation unit, because most of the time goes to the standard library's headers.
  const files = [...parts.map((part) => `src/native/${part}.cc`), ...extras.map((file) => `test/native/${file}`)];
  const args = [...FLAGS, '-fsanitize=address,undefined', ...flags, ...files.flatMap((file) => ['-include', file])];

  mkdirSync(join(root, 'build/sanitized'), { recursive: true });
  await buildIfStale({ inputs: ['src/native', 'test/native'], output, stamp: `${output}.stamp` }, () =>
    run(findTool('clang++'), [...args, `test/native/${main}`, '-o', output], { cwd: root }),
  );
  return join(root, output);
}
