// What the commands that open a data folder or a cluster's Redis themselves have in common.
import { existsSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { format } from 'node:util';
import { Option, type Command } from 'commander';
import { MillraceError } from '../../protocol/errors.ts';
import type { DataFolder } from '../adapters/local/data-folder.ts';
import type { Config } from '../config/config.ts';
import type { Counts } from '../transfer/export-format.ts';
import type { Stores } from '../transfer/store-access.ts';
import { dataFromVariables, invalidOption, variable } from './arguments.ts';
import { DEFAULT_CONFIG_FILE, loadConfig } from './config-file.ts';
import { note } from './terminal.ts';

/** How long a name is remembered if its last event expires during the command: the default of `limits.repeatMs`. */
const REPEAT_MS = 600_000;

export interface DataFlags {
  data?: string;
  redis?: string;
  prefix?: string;
  config?: string;
}

/** Declares a command that takes `DataFlags`. */
export function dataCommand(program: Command, name: string): Command {
  const redis = new Option('--redis <url>', "a cluster's Redis (default: $MILLRACE_REDIS, or the config file)");
  return program
    .command(name)
    .option('--data <folder>', 'the data folder (default: $MILLRACE_DATA, the config file, or ./data)')
    .addOption(redis.conflicts('data'))
    .option('--prefix <name>', "that cluster's prefix (default: $MILLRACE_PREFIX, the config file, or millrace)")
    .option('--config <file>', `the node's config file (default: $MILLRACE_CONFIG, or ${DEFAULT_CONFIG_FILE})`);
}

/** Declares a command that works on a data folder only. */
export function folderCommand(program: Command, name: string): Command {
  return program
    .command(name)
    .option('--data <folder>', 'the data folder (default: $MILLRACE_DATA, the config file, or ./data)')
    .option('--config <file>', `the node's config file (default: $MILLRACE_CONFIG, or ${DEFAULT_CONFIG_FILE})`);
}

/** Runs `work` on the files of a data folder that exists, while it is locked. */
export async function withFolder(
  flags: DataFlags,
  access: 'read' | 'write',
  work: (folder: DataFolder) => Promise<void>,
): Promise<void> {
  const { data } = await resolveData(flags);
  if (!data) throw invalidOption('The node is set to use Redis: name a data folder with --data');
  const { FORMAT_FILE, lockDataFolder, unusable } = await import('../adapters/local/data-folder.ts');
  if (!existsSync(join(data, FORMAT_FILE))) {
    throw invalidOption(`There is no Millrace store in ${resolve(data)}: name its folder with --data`);
  }
  const folder = await lockDataFolder(data, access);
  try {
    await work(folder);
  } catch (cause) {
    if (cause instanceof MillraceError || !(cause instanceof Error && 'syscall' in cause)) throw cause;
    throw unusable(folder.path, `cannot be read or written: ${cause.message}`, cause);
  } finally {
    await folder.release();
  }
}

/**
 * The options that `millrace start` would use, with either `data` or `redis`. A flag for either one overrides the
 * other, so that one config file serves both ends of a move.
 */
export async function resolveData(flags: DataFlags): Promise<Config> {
  const settings = await loadConfig(flags.config ?? variable('MILLRACE_CONFIG'));
  if (!flags.data && !flags.redis && (variable('MILLRACE_UPSTREAM') ?? settings.upstream)) {
    throw invalidOption(
      "The node is set to be an edge, which stores nothing: name its origin's store with --data or --redis",
    );
  }
  const { parseConfig } = await import('../config/config.ts');
  const config = parseConfig({
    ...settings,
    upstream: undefined,
    data: flags.redis === undefined ? (flags.data ?? dataFromVariables(settings.data)) : undefined,
    redis: flags.data === undefined ? (flags.redis ?? variable('MILLRACE_REDIS') ?? settings.redis) : undefined,
    prefix: flags.prefix ?? variable('MILLRACE_PREFIX') ?? settings.prefix,
  });
  if (config.redis) return config;
  if (flags.prefix) throw invalidOption('--prefix names a cluster: give its Redis with --redis');
  if (!config.data) throw invalidOption('The node is set to keep everything in memory: name a folder with --data');
  return config;
}

/**
 * Runs `work` on the store that `resolveData` found. An export sets `mustExist`, so that a mistyped name does not give
 * an empty backup.
 */
export async function withData<Result>(
  config: Config,
  { mustExist }: { mustExist: boolean },
  work: Parameters<typeof withStore<Result>>[1],
): Promise<Result> {
  if (!config.data) {
    const { withRedisStore } = await import('../node/redis-store.ts');
    const warn = (...line: unknown[]): void => note(format(...line));
    return withRedisStore(config, { warn, info: warn }, mustExist, work);
  }
  const { FORMAT_FILE } = await import('../adapters/local/data-folder.ts');
  if (mustExist && !existsSync(join(config.data, FORMAT_FILE))) {
    throw invalidOption(`There is no Millrace store in ${resolve(config.data)}: name its folder with --data`);
  }
  return withStore(config.data, work);
}

/** Runs `work` on everything in a folder, whatever the config says of `persist`. No record is swept meanwhile. */
export async function withStore<Result>(folder: string, work: (stores: Stores) => Promise<Result>): Promise<Result> {
  const { openStore } = await import('../node/local-store.ts');
  const store = await openStore({
    data: folder,
    isPersistent: () => true,
    repeatMs: Infinity,
    graceMs: REPEAT_MS,
    checksAll: true,
    log: { warn: note, error: note },
  });
  try {
    return await work(store);
  } finally {
    await store.history.close();
    await store.records.close();
  }
}

export function describeCounts({ records, events }: Counts): string {
  const ofRecords = `${records} ${records === 1 ? 'record' : 'records'}`;
  return events === 0 ? ofRecords : `${ofRecords} and ${events} ${events === 1 ? 'event' : 'events'}`;
}
