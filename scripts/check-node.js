// Runs the tests of what differs between versions of Node, which is its OpenSSL and its HTTP server, with the one built
// addon on each version, and on a runtime that exports no OpenSSL. The arguments are major versions. Node comes from the
// npm registry.
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { main, root, ScriptError, say, succeeds } from './support/shell.js';

/** Node 21 lacks `require` of ES modules and `process.getBuiltinModule`, so neither the tests nor the option run on it. */
const VERSIONS = ['20', '22', '23', '24', '25', '26'];
const TESTS = ['transports/tls', 'transports/tls-sessions', 'transports/tls-reload', 'http/port'].map(
  (name) => `test/${name}.test.js`,
);
const { PATH } = process.env;

await main(async () => {
  const versions = process.argv.length > 2 ? process.argv.slice(2) : VERSIONS;
  const failed = [];
  let node = '';
  for (const version of versions) {
    node = await install(version);
    if (!(await passes(node, true, TESTS))) failed.push(`Node ${version}`);
  }
  if (!(await passes(withoutOpenSsl(node), false, TESTS.slice(0, 1)))) failed.push('a runtime without OpenSSL');
  if (failed.length > 0) throw new ScriptError(`failed on ${failed.join(', ')}`);
});

/**
 * @param {string} node
 * @param {boolean} hasOpenSsl What the addon must find.
 * @param {string[]} tests
 */
async function passes(node, hasOpenSsl, tests) {
  // For the programs that the tests start.
  process.env.PATH = dirname(node) + delimiter + PATH;
  const probe = `const found = require('node-gyp-build')('.').hasOpenSsl();
    console.log('Node', process.versions.node, found ? 'exports' : 'does not export', 'OpenSSL', process.versions.openssl);
    process.exitCode = found === ${hasOpenSsl} ? 0 : 1;`;
  const isPassing =
    (await succeeds([node, '-e', probe])) && (await succeeds([node, 'test/run.js', '--reporter=dot', ...tests]));
  process.env.PATH = PATH;
  return isPassing;
}

/**
 * Returns the program's path.
 * @param {string} version
 */
async function install(version) {
  // The package `node` installs this one with a script, which npm may not be allowed to run.
  const name = `node-${process.platform}-${process.arch}`;
  const prefix = join(root, 'build/node', version);
  const node = join(prefix, 'node_modules', name, 'bin/node');
  if (existsSync(node)) return node;
  say(`installing Node ${version} into ${prefix}`);
  const flags = ['--no-save', '--no-audit', '--no-fund', '--loglevel=error'];
  if (await succeeds(['npm', 'install', '--prefix', prefix, ...flags, `${name}@${version}`])) return node;
  throw new ScriptError(`Node ${version} could not be installed: see above`);
}

/**
 * Makes a copy of `node` that exports one of OpenSSL's functions under another name, and returns its path. Node's own
 * calls do not go by name.
 * @param {string} node
 */
function withoutOpenSsl(node) {
  const name = 'SSL_CTX_new\0';
  const program = readFileSync(node);
  for (let at; (at = program.indexOf(name)) >= 0;) program.write('X', at);
  const copy = join(root, 'build/node/without-openssl/node');
  mkdirSync(dirname(copy), { recursive: true });
  writeFileSync(copy, program, { mode: 0o755 });
  return copy;
}
