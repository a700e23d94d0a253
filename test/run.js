// Runs the tests that are not tagged as slow. With --only-slow it runs the others, and the features' tests again over
// TLS, on uWebSockets.js and on the portable core. With --all it runs both parts. Any other arguments go to mocha.
import { once } from 'node:events';
import { runAll, runsFor, spawnMocha, testFiles } from './support/runner.js';
import { findTool, installMissingTools } from './support/system-tools.js';

const PARTS = new Map([
  ['', 'fast'],
  ['--only-slow', 'slow'],
  ['--all', 'all'],
]);
const FEATURES = /^test\/(events|records|rpc|presence|listen|access|client|history)\//;
/** With TLS, the HTTP server reads and writes a stream of the core's, not a socket. */
const ALSO_OVER_TLS = /^test\/(http\/(callers|memory|sse)|transports\/json)\.test/;
/** What the portable core does in its own way: buffers, turns, compression and 32-bit sizes. */
const ALSO_ON_WASM =
  /^test\/(core\/(budget|compression|fan-out|hosted|scanner|stats)|server\/bad-input|http\/sse|transports\/json)\.test/;
/** These files do not call `startNode`, or mostly test something else, so they are not repeated on other transports. */
const NOT_REPEATED = /\/(properties|todo-example|coverage|transfer|cluster|deduplication)\.test/;
/** The tested build of uWebSockets.js is for Node 20. On another, `test/transports` reports its suites as skipped. */
const TRANSPORTS = process.versions.node.startsWith('20.') ? ['tls', 'uws', 'wasm'] : ['tls', 'wasm'];

const args = process.argv.slice(2);
const part = PARTS.get(args.join(' '));

if (part) {
  await installMissingTools();
  const files = testFiles();
  const areFast = part === 'fast';
  const failed = await runAll([...(areFast ? [] : runsOnTransports(files)), ...runsFor(part, files)], { areFast });
  process.exitCode = failed.length > 0 ? 1 : 0;
} else {
  const [code] = await once(spawnMocha(args, { stdio: 'inherit' }), 'close');
  process.exitCode = code ?? 1;
}

function runsOnTransports(files) {
  const features = files.filter((file) => FEATURES.test(file) && !NOT_REPEATED.test(file));
  const transports = TRANSPORTS.filter((transport) => transport !== 'tls' || findTool('openssl'));
  const featuresAnd = (more) => [...features, ...files.filter((file) => more.test(file))];
  const filesFor = { tls: featuresAnd(ALSO_OVER_TLS), uws: features, wasm: featuresAnd(ALSO_ON_WASM) };
  return transports.map((transport) => ({
    name: `The features through ${transport}`,
    args: [`--require=./test/transports/through-${transport}.js`, ...filesFor[transport]],
  }));
}
