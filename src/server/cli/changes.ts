import type { Command } from 'commander';
import type { Change, Client, FeedHandle } from '../../client/index.ts';
import { checkSelector } from '../../protocol/names.ts';
import type { Value } from '../../protocol/values.ts';
import { parseInteger } from './arguments.ts';
import { clientCommand, withClient, type ConnectionFlags } from './connection.ts';
import { formatValue } from './json.ts';
import { examples, note } from './terminal.ts';

interface ChangesFlags extends ConnectionFlags {
  from?: string;
  consumer?: string;
  reset?: boolean;
  count?: number;
}

export function addChanges(program: Command): void {
  clientCommand(program, 'changes')
    .summary('print every change to some records')
    .description(
      'Print each change as one line of JSON, as fast as the output is read. Reconnects by itself, and misses none.',
    )
    .argument('<selector>', 'names whose topic keeps changes; quote it from the shell')
    .option('--from <where>', 'now (the default), start, snapshot, or the position of a change')
    .option('--consumer <name>', 'have the store keep the position under this name')
    .option('--reset', 'make the consumer begin at --from although it has a position')
    .option('--count <number>', 'exit after this many changes', (text) => parseInteger('--count', text, 1))
    .addHelpText(
      'after',
      examples("changes 'orders/**' --from start", "changes 'orders/**' --consumer audit >> audit.jsonl"),
    )
    .action(changes);
}

async function changes(selector: string, flags: ChangesFlags): Promise<void> {
  checkSelector(selector);
  await withClient(flags, (client) => printChanges(client, selector, flags), { keepReconnecting: true });
}

function printChanges(
  client: Client,
  selector: string,
  { from, consumer, reset, count = Infinity }: ChangesFlags,
): Promise<void> {
  return new Promise((resolve, reject) => {
    let remaining = count;
    const print = async (change: Change<Value>): Promise<void> => {
      const fields = Object.entries(change).filter(([, field]) => field !== undefined);
      // A change counts as handled only once it is written, so a consumer loses none to a pipe that is closed.
      await new Promise<void>((written) => {
        process.stdout.write(`${formatValue(Object.fromEntries(fields))}\n`, (error) => error || written());
      });
      if (--remaining > 0) return;
      feed.close();
      // In a later turn, by when a consumer has reported this change.
      setImmediate(resolve);
    };
    const feed: FeedHandle = client.records.changes(selector, print, { from, consumer, reset });
    feed.ready.catch(reject);
    feed.on('status', (status) => {
      if (status === 'live') note(`Following ${selector}`);
      else if (status === 'stale') note(`Interrupted, and trying again. ${feed.error?.message ?? ''}`);
      else if (status === 'closed' && feed.error) reject(feed.error);
    });
  });
}
