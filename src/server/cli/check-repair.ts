import type { Command } from 'commander';
import { MillraceError } from '../../protocol/errors.ts';
import { folderCommand, withFolder, withStore, type DataFlags } from './data.ts';
import { examples, note, printable } from './terminal.ts';

export function addCheck(program: Command): void {
  folderCommand(program, 'check')
    .description("read all of a stopped node's data folder, and list any damage")
    .addHelpText('after', examples('check --data /var/lib/millrace'))
    .action(runCheck);
}

export function addRepair(program: Command): void {
  folderCommand(program, 'repair')
    .description('save what is intact in a damaged data folder, and list what is lost')
    .addHelpText('after', examples('repair --data /var/lib/millrace'))
    .action(runRepair);
}

async function runCheck(flags: DataFlags): Promise<void> {
  const { findDamage } = await import('./folder-repair.ts');
  await withFolder(flags, 'read', async (folder) => {
    const lines = await findDamage(folder);
    if (lines.length === 0) return note(`Found no damage in ${folder.path}`);
    print(lines);
    const advice = 'run "millrace repair" on it, or restore it from a backup';
    throw new MillraceError('UNAVAILABLE', `The data folder ${folder.path} is damaged: ${advice}`);
  });
}

async function runRepair(flags: DataFlags): Promise<void> {
  const { findDamage, repairFolder } = await import('./folder-repair.ts');
  await withFolder(flags, 'write', async (folder) => {
    if ((await findDamage(folder)).length === 0) return note(`Found no damage in ${folder.path}, and changed nothing`);
    const { lines, copy } = await repairFolder(folder, withStore);
    print(lines);
    note(`Repaired ${folder.path}. The original files and this report are in ${copy}`);
  });
}

function print(lines: readonly string[]): void {
  for (const line of lines) process.stdout.write(`${printable(line)}\n`);
}
