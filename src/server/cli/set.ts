import type { Command } from 'commander';
import { checkName } from '../../protocol/names.ts';
import { stepsOf } from '../../protocol/paths.ts';
import { MAX_TTL_MS } from '../../protocol/records.ts';
import { invalidOption, parseInteger } from './arguments.ts';
import { clientCommand, withClient, type ConnectionFlags } from './connection.ts';
import { parseValue } from './json.ts';
import { examples } from './terminal.ts';

export function addSet(program: Command): void {
  clientCommand(program, 'set')
    .summary('write a record')
    .description('Write the value of a record, or a part of it, and print the new version once it is stored.')
    .usage('[options] <name> [path] <value>')
    .argument('<name>', 'the name of the record, such as doc/1')
    .argument('[path]', 'a part of the value, such as items[0].title; leave it out to write the whole value')
    .argument('[value]', 'JSON, or else plain text')
    .option('--ttl <ms>', 'delete the record this many milliseconds after the write')
    .addHelpText(
      'after',
      examples(`set doc/1 '{"title": "Plan"}'`, 'set doc/1 title Draft', 'set --ttl 60000 locks/7 ada'),
    )
    .action(set);
}

// Commander has no optional argument in the middle, so a lone value arrives in the place of the path.
async function set(
  name: string,
  first: string | undefined,
  second: string | undefined,
  flags: ConnectionFlags & { ttl?: string },
): Promise<void> {
  checkName(name);
  if (first === undefined) throw invalidOption("missing required argument 'value'");
  const path = second === undefined ? undefined : stepsOf(first);
  const value = parseValue(second ?? first);
  const options = flags.ttl === undefined ? {} : { ttl: parseInteger('--ttl', flags.ttl, 1, MAX_TTL_MS) };
  await withClient(flags, async ({ records }) => {
    const version = await (path
      ? records.patch(name, [{ op: 'set', path, value }], options)
      : records.set(name, value, options));
    process.stdout.write(`${version}\n`);
  });
}
