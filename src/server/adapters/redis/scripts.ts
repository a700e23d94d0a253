// Lua scripts are files beside the module that runs them. That module declares each one here, and passes the result to
// the bus. The build copies every .lua file to the same place in dist.

import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';

export interface Script {
  readonly source: string;
  readonly sha: string;
  /** Redis types by key, without the prefix. A node refuses to join if one of these keys exists with another type. */
  readonly keyTypes: Readonly<Record<string, string>>;
}

interface ScriptOptions {
  /** Lua that is inserted before the script. */
  readonly prelude?: URL | readonly URL[];
  readonly keyTypes?: Script['keyTypes'];
}

const PARTS = new URL('lua/parts.lua', import.meta.url);
const CLUSTER_PRELUDE = new URL('lua/prelude.lua', import.meta.url);
const scripts: Script[] = [];

/** The prelude of the scripts of leases and registries. */
export const MEMBERSHIP_LUA = new URL('lua/membership.lua', import.meta.url);

/** Like `defineKeyedScript`, for a script that `Bus.run` runs. It gets lua/prelude.lua before its own prelude. */
export function defineScript(file: URL, { prelude = [], keyTypes = {} }: ScriptOptions = {}): Script {
  return defineKeyedScript(file, { prelude: [CLUSTER_PRELUDE, prelude].flat(), keyTypes });
}

/**
 * Reads a script for `Bus.call`, and adds it to those that each new connection loads into Redis. Call this at the top
 * level of a module, so that it runs before the node connects. Every Redis command that the script uses must be listed
 * in lua/join.lua.
 */
export function defineKeyedScript(file: URL, { prelude = [], keyTypes = {} }: ScriptOptions = {}): Script {
  const preludes = [PARTS, prelude]
    .flat()
    .map((url) => readFileSync(url, 'utf8'))
    .join('');
  // Redis reads a script's flags from its first line only.
  const source = readFileSync(file, 'utf8').replace(/^(?:#!.*\n)?/, (flags) => flags + preludes);
  const script = { source, sha: createHash('sha1').update(source).digest('hex'), keyTypes };
  scripts.push(script);
  return script;
}

export function definedScripts(): readonly Script[] {
  return scripts;
}

/** The `keyTypes` of all scripts, as a flat list of each key and its type. */
export function definedKeyTypes(): string[] {
  return scripts.flatMap(({ keyTypes }) => Object.entries(keyTypes).flat());
}
