import { fileURLToPath } from 'node:url';
import { CommanderError, type Command } from 'commander';
import { examples, note } from './terminal.ts';

export function addBuild(program: Command): void {
  program
    .command('build')
    .summary('compile the native core')
    .description('Compile the native core where the prebuilt one does not fit. Run it through npx, which has node-gyp.')
    .addHelpText('after', examples('build'))
    .action(build);
}

async function build(): Promise<void> {
  const { spawnSync } = await import('node:child_process');
  const script = fileURLToPath(new URL('../../../scripts/build-addon.js', import.meta.url));
  const { status } = spawnSync(process.execPath, [script], { stdio: 'inherit' });
  if (status !== 0) throw new CommanderError(1, 'millrace.build', 'The script has said why it failed');
  const { chooseCore } = await import('../core/choice.ts');
  chooseCore('native');
  note('The native core is built');
}
