// What the commands that open a data folder themselves have in common.
import type { Command } from 'commander';
import type { RecordStore } from '../backbone/ledger/store.ts';
import type { Limits } from '../config/limits.ts';
import { invalidOption, variable } from './arguments.ts';
import { DEFAULT_CONFIG_FILE, loadConfig } from './config-file.ts';
import { dataFromVariables } from './start.ts';
import { note } from './terminal.ts';

export interface DataFlags {
  data?: string;
  config?: string;
}

/** Declares a command that takes `DataFlags`. */
export function dataCommand(program: Command, name: string): Command {
  return program
    .command(name)
    .option('--data <folder>', 'the data folder (default: $MILLRACE_DATA, the config file, or ./data)')
    .option('--config <file>', `the node's config file (default: $MILLRACE_CONFIG, or ${DEFAULT_CONFIG_FILE})`);
}

/** The folder and the limits that `millrace start` would use. */
export async function resolveData(flags: DataFlags): Promise<{ folder: string; limits: Limits }> {
  const settings = await loadConfig(flags.config ?? variable('MILLRACE_CONFIG'));
  const { parseConfig } = await import('../config/config.ts');
  const { data, limits } = parseConfig({ ...settings, data: flags.data ?? dataFromVariables(settings.data) });
  if (data === false) throw invalidOption('The node is set to keep everything in memory: name a folder with --data');
  return { folder: data, limits };
}

/** Runs `work` on everything in a folder, whatever the config says of `persist`. Nothing is swept meanwhile. */
export async function withStore<Result>(
  folder: string,
  work: (store: RecordStore) => Promise<Result>,
): Promise<Result> {
  const { openStore } = await import('../backbone/local/open-store.ts');
  const store = await openStore({
    data: folder,
    isPersistent: () => true,
    markMs: Infinity,
    graceMs: 600_000,
    log: { warn: note, error: note },
  });
  try {
    return await work(store.records);
  } finally {
    await store.history.close();
    await store.records.close();
  }
}

export function countOfRecords(count: number): string {
  return `${count} ${count === 1 ? 'record' : 'records'}`;
}
