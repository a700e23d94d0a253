// Which build of src/native this process uses: the native addon where one loads, and otherwise the portable core.

import { createRequire } from 'node:module';
import { fileURLToPath } from 'node:url';
import { messageOf, MillraceError, quote } from '../../protocol/errors.ts';
import type { Addon } from './addon.ts';

const BUILD_ADVICE = 'run "npx millrace build"';

export type CoreChoice =
  | { readonly name: 'native'; readonly addon: Addon }
  | {
      readonly name: 'wasm';
      readonly addon?: undefined;
      /** Why it is not the native core. `broken` says that a binary for this platform is there, and does not load. */
      readonly cause: 'forced' | 'absent' | 'broken';
      readonly reason: string;
    };

let found: CoreChoice | undefined;

/** `wanted` forces one of them. */
export function chooseCore(wanted = process.env.MILLRACE_CORE?.trim()): CoreChoice {
  if (wanted === 'wasm') return { name: 'wasm', cause: 'forced', reason: 'MILLRACE_CORE asks for it' };
  if (wanted && wanted !== 'native') {
    throw new MillraceError('INVALID_OPTION', `MILLRACE_CORE must be "native" or "wasm", not ${quote(wanted)}`);
  }
  const choice = (found ??= findNative());
  if (wanted && choice.name !== 'native') {
    throw new MillraceError('UNAVAILABLE', `The native core is required, but ${choice.reason}`);
  }
  return choice;
}

/** Returns nothing if the portable core is in use. */
export function loadAddon(): Addon | undefined {
  return chooseCore().addon;
}

function findNative(): CoreChoice {
  // The addon loads there, but the first connection would abort the process.
  if (process.versions['bun']) return { name: 'wasm', cause: 'absent', reason: "Bun lacks libuv's polling of sockets" };
  const require = createRequire(import.meta.url);
  const binaries = require('node-gyp-build') as { resolve(root: string): string };
  let file: string | undefined;
  try {
    file = binaries.resolve(fileURLToPath(new URL('../../..', import.meta.url)));
    return { name: 'native', addon: require(file) as Addon };
  } catch (error) {
    const problem = file
      ? `${file} does not load (${messageOf(error)})`
      : `no native core is built for ${process.platform}-${process.arch} with this C library`;
    // The native core needs POSIX sockets.
    const reason = process.platform === 'win32' ? 'Windows has no native core' : `${problem}: ${BUILD_ADVICE}`;
    return { name: 'wasm', cause: file ? 'broken' : 'absent', reason };
  }
}
