import type { Command } from 'commander';
import type { Client } from '../../client/index.ts';
import { MillraceError } from '../../protocol/errors.ts';
import { checkName } from '../../protocol/names.ts';
import { clientCommand, withClient, type ConnectionFlags } from './connection.ts';
import { parseValue } from './json.ts';
import { readLines, type Line } from './lines.ts';
import { END_OF_INPUT, examples, note } from './terminal.ts';

/** Events that may await confirmation at once. */
const WINDOW = 1000;

export function addPub(program: Command): void {
  clientCommand(program, 'pub')
    .summary('emit an event')
    .description('Emit an event, or one for each line of stdin, and exit once the node has confirmed them all.')
    .argument('<name>', 'the name of the event, such as chat/7')
    .argument('[value]', 'JSON, or else plain text (default: read lines from stdin)')
    .addHelpText('after', examples('pub chat/7 hello', `pub fx/gbpusd '{"bid": 1.3432}'`, 'pub orders < orders.jsonl'))
    .action(pub);
}

async function pub(name: string, text: string | undefined, flags: ConnectionFlags): Promise<void> {
  checkName(name);
  await withClient(flags, async (client) => {
    if (text === undefined) await emitLines(client, name);
    else await client.events.emit(name, parseValue(text), { confirm: true });
  });
}

async function emitLines(client: Client, name: string): Promise<void> {
  const emit = async ({ number, text }: Line): Promise<void> => {
    try {
      await client.events.emit(name, parseValue(text), { confirm: true });
    } catch (cause) {
      throw cause instanceof MillraceError
        ? new MillraceError(cause.code, `Line ${number}: ${cause.message}`, { cause })
        : cause;
    }
  };

  if (process.stdin.isTTY) note(`Type one value on each line, and ${END_OF_INPUT} to finish`);
  for await (const lines of readLines(process.stdin)) {
    for (let start = 0; start < lines.length; start += WINDOW) {
      // All are awaited, so that the failure reported is the first, and every line before it is confirmed.
      const outcomes = await Promise.allSettled(lines.slice(start, start + WINDOW).map(emit));
      const failure = outcomes.find((outcome) => outcome.status === 'rejected');
      if (failure) throw failure.reason;
    }
  }
}
