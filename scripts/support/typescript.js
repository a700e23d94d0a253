import { chmodSync, cpSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { generateCodec } from './codec.js';
import { bundleCommonJs } from './commonjs.js';
import { bundleDashboard } from './dashboard.js';
import { packageProgram, root, say, ScriptError, succeeds } from './shell.js';
import { buildIfStale } from './staleness.js';

const BUNDLE = 'dist/client.js';
/** msgpackr's options and internal properties. Nothing outside the bundle sees them, so they can have short names. */
const MSGPACKR_PROPERTIES = `
  allowArraysInMapKeys copyBuffers freezeData getStructures highByte int64AsNumber int64AsType mapsAsObjects
  maxSharedStructures postBundlePosition restoreStructures sharedLength structuredClone structures
  SUPPORTS_STRUCT_HOOKS uninitialized unpackMultiple useFloat32 useRecords _mergeStructures _onLoadedStructures
  _onSaveState _readStruct`
  .trim()
  .split(/\s+/);
/** The same for the client's own. None may be in its public API, in a map on the wire, or in a browser's API. */
const CLIENT_PROPERTIES = `
  addresses admit appendSpan applyTo attach attempt backoffMs baseStamp batchTime begin capability checkUsable
  children clearProviders connectMs countUnanswered defaultOperand detach dropConfirmed dropOwnUpdate dropQueue
  dropSocket encoded endsAt errorListeners exchanges fieldBytes fieldsOf getOrCreate greeting hasFired hasIndex
  hasMore hasOwnDeadline hasResentWrites hasString hasUint holdBack interrupt isAwaited isBehind isCaughtUp isClosing
  isEmpty isFollowed isHeld isInFlight isLoaded isOnline isRepeatable isResent isSent isSettled isTest
  knowsIncludedWrites lastPosition listWork listeners messageBytes missingBytes moveTo nameBytes nameSegments nextId
  notify oneOf operandKey outgoing overlay patchValue problemOf providerId rebase receive register removeIfUnused
  replaceValue replicas report requestRefresh reservedBytes retryLater rewind route sendNow session setPace setState
  settings settled stableMs statusListeners storesAt takeFields throttle uint unansweredSince unregister unreserve
  updateStatus watchSilence watchers welcome withWrites withdraw writer writes`
  .trim()
  .split(/\s+/);
/** The client's callbacks are internal too, except those that are options. */
const CALLBACKS = 'on[A-Z]\\w+';
const OPTION_CALLBACKS = /^(onGap|onProgress)$/;

/**
 * Replaces the `import()` of the offline store with a plain import. Within one file, esbuild would wrap every module that
 * the store imports in a lazy initializer, which makes the whole client larger and slower.
 * @type {import('esbuild').Plugin}
 */
const INCLUDE_OFFLINE_STORE = {
  name: 'include-offline-store',
  setup(bundler) {
    const contents = `import { startStore } from './start.js'; export const loadStore = async () => ({ startStore });`;
    bundler.onLoad({ filter: /client[\\/]offline[\\/]load\.js$/ }, () => ({ contents }));
  },
};

/** Compiles src into dist, and bundles the client and the dashboard for browsers. */
export async function buildTypeScript() {
  await generateCodec();
  const sources = readdirSync(join(root, 'src')).filter((name) => name !== 'native' && !name.startsWith('.'));
  const settings = [
    'package.json',
    'package-lock.json',
    'tsconfig.json',
    'scripts/support/typescript.js',
    'scripts/support/commonjs.js',
    'scripts/support/dashboard.js',
  ];
  const inputs = [...sources.map((name) => join('src', name)), 'dashboard', ...settings];
  await buildIfStale({ inputs, output: BUNDLE, stamp: 'dist/.stamp' }, async () => {
    say('compiling TypeScript');
    // tsc never removes the output of a deleted source.
    rmSync(join(root, 'dist'), { recursive: true, force: true });
    if (!(await succeeds(packageProgram('typescript', 'tsc')))) {
      throw new ScriptError('TypeScript did not compile: see the errors above');
    }
    copyLuaScripts();
    // npm does this only when it first links the command.
    chmodSync(join(root, 'dist/server/cli/main.js'), 0o755);
    await bundleDashboard();
    await bundleCommonJs();
    await bundleClient();
  });
}

/** Modules read their Lua scripts by relative URL, and tsc copies no such files. */
function copyLuaScripts() {
  for (const file of readdirSync(join(root, 'src'), { recursive: true, encoding: 'utf8' })) {
    if (file.endsWith('.lua')) cpSync(join(root, 'src', file), join(root, 'dist', file));
  }
}

async function bundleClient() {
  const { build } = await import('esbuild');
  await build({
    absWorkingDir: root,
    // '#websocket' resolves into dist. Starting from src would bundle the modules that both import twice.
    entryPoints: ['dist/client/index.js'],
    outfile: BUNDLE,
    bundle: true,
    minify: true,
    format: 'esm',
    platform: 'browser',
    target: 'es2022',
    // Lets the minifiers drop msgpackr's code for Node.
    define: { Buffer: 'undefined' },
    mangleProps: new RegExp(`^(${[...MSGPACKR_PROPERTIES, ...CLIENT_PROPERTIES, CALLBACKS].join('|')})$`),
    reserveProps: OPTION_CALLBACKS,
    plugins: [INCLUDE_OFFLINE_STORE],
    logLevel: 'warning',
  }).catch((/** @type {unknown} */ cause) => {
    throw new ScriptError('the browser client could not be bundled: see the errors above', { cause });
  });
  // esbuild is the better bundler, but terser takes another 5% off what browsers download.
  const { minify } = await import('terser');
  // The second pass inlines constants such as `MessageType.Ok`. The other settings make code that gzips better.
  const compress = { passes: 2, hoist_funs: true, lhs_constants: false, ecma: /** @type {const} */ (2020) };
  const { code = '' } = await minify(readFileSync(join(root, BUNDLE), 'utf8'), { module: true, compress });
  writeFileSync(join(root, BUNDLE), code);
}
