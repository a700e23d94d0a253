import type { Command } from 'commander';
import type { MillraceError } from '../../protocol/errors.ts';
import { checkName } from '../../protocol/names.ts';
import type { Value } from '../../protocol/values.ts';
import { MAX_TIMER_MS } from '../../session/timers.ts';
import { parseInteger } from './arguments.ts';
import { clientCommand, withClient, type ConnectionFlags } from './connection.ts';
import { formatValue, parseValue } from './json.ts';
import { examples, note } from './terminal.ts';

interface CallFlags extends ConnectionFlags {
  timeout?: string;
}

export function addCall(program: Command): void {
  clientCommand(program, 'call')
    .summary('call a provider')
    .description('Call a provider and print its result as one line of JSON. Progress goes to stderr.')
    .argument('<name>', 'the name that is provided, such as add')
    .argument('[value]', 'JSON, or else plain text (default: null)')
    .option('--timeout <ms>', 'how long to wait for the result (default: 30000)')
    .addHelpText('after', examples(`call add '{"a": 1, "b": 2}'`, 'call reports/daily --timeout 600000'))
    .action(call);
}

async function call(name: string, text: string | undefined, flags: CallFlags): Promise<void> {
  checkName(name);
  const timeout = flags.timeout === undefined ? undefined : parseInteger('--timeout', flags.timeout, 1, MAX_TIMER_MS);
  const onProgress = (progress: Value): void => note(`progress ${formatValue(progress)}`);
  const data = parseValue(text ?? 'null');
  await withClient(flags, async (client) => {
    const result = await client.rpc.call<Value, Value>(name, data, { timeout, onProgress }).catch(noteDetails);
    process.stdout.write(`${formatValue(result)}\n`);
  });
}

/** Shows what a `ProviderError` has besides its message, and throws the error on. */
function noteDetails(error: MillraceError): never {
  if (error.reason !== undefined) note(`reason ${formatValue(error.reason)}`);
  if (error.data !== undefined) note(`data ${formatValue(error.data as Value)}`);
  throw error;
}
