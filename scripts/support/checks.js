// The linters and formatters, each as the command that runs it.
import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { nodeHeaders } from './addon.js';
import { findProgram, packageProgram, root, ScriptError } from './shell.js';
import { installAdvice } from './system-packages.js';

const CPP_SOURCES = ['*.cc', '*.cpp'];
const CPP_HEADERS = ['*.h', '*.hpp'];

/** Folders whose code has types, which the rules that follow promises need. */
const TYPED = ['src', 'scripts', 'probes', 'dashboard'];

/** @param {'--check' | '--write'} mode */
export function prettier(mode) {
  return [...packageProgram('prettier'), mode, '--log-level=warn', '.'];
}

export function oxlint() {
  const command = [...packageProgram('oxlint'), '--deny-warnings', '--report-unused-disable-directives'];
  return [
    [...command, '--type-aware', ...TYPED],
    [...command, ...TYPED.map((folder) => `--ignore-pattern=/${folder}`)],
  ];
}

/** @param {'--check' | '--write'} mode */
export function clangFormat(mode) {
  const options = mode === '--write' ? ['-i'] : ['--dry-run', '--Werror'];
  return [clangTool('clang-format'), ...options, ...projectFiles([...CPP_SOURCES, ...CPP_HEADERS])];
}

/** One command for each source file, so that they can run side by side. Headers are checked where they are included. */
export function clangTidy() {
  const program = clangTool('clang-tidy');
  const libraries = [nodeHeaders, 'node_modules/node-addon-api'].map((folder) => `-isystem${folder}`);
  const flags = ['-std=c++20', '-Wall', '-Wextra', '-fno-caret-diagnostics', '-Isrc/native', '-Isrc', ...libraries];
  return projectFiles(CPP_SOURCES).map((file) => [program, '--quiet', file, '--', ...flags]);
}

/** @param {'clang-format' | 'clang-tidy'} tool */
function clangTool(tool) {
  const path = findProgram(tool);
  if (!path) throw new ScriptError(`${tool} is missing. ${installAdvice(tool)}`);
  return path;
}

/**
 * The files that git tracks, or would once they are added.
 * @param {string[]} patterns
 */
function projectFiles(patterns) {
  const args = ['ls-files', '-z', '--cached', '--others', '--exclude-standard', '--', ...patterns];
  return execFileSync('git', args, { cwd: root, encoding: 'utf8' })
    .split('\0')
    .filter((file) => file !== '' && existsSync(join(root, file)));
}
