import type { Command } from 'commander';
import type { Client } from '../../client/index.ts';
import { quote } from '../../protocol/errors.ts';
import { isFields } from '../../protocol/immutable.ts';
import { checkSelector } from '../../protocol/names.ts';
import type { Query } from '../../protocol/query.ts';
import type { Value } from '../../protocol/values.ts';
import { invalidOption, parseInteger } from './arguments.ts';
import { clientCommand, withClient, type ConnectionFlags } from './connection.ts';
import { formatValue, parseValue } from './json.ts';
import { examples, note } from './terminal.ts';

interface QueryFlags extends ConnectionFlags {
  where?: Query['where'];
  orderBy?: [string, 'asc' | 'desc'][];
  offset?: number;
  limit?: number;
  select?: string[];
  follow?: boolean;
}

export function addQuery(program: Command): void {
  clientCommand(program, 'query')
    .summary('print the records that match a filter, in order')
    .description('Print each row of a query as one line of JSON, and the number of all matches to stderr.')
    .argument('<selector>', 'a name, where * is one segment and a final ** is the rest; quote it from the shell')
    .argument('[query]', 'the whole query as JSON; the flags replace parts of it')
    .option('--where <json>', 'the filter', (text) => parseObject('--where', text))
    .option('--order-by <path[:desc]>', 'a path to sort by; may be repeated', addSortField)
    .option('--offset <number>', 'skip this many rows', (text) => parseInteger('--offset', text, 0))
    .option('--limit <number>', 'print at most this many rows (default: 100)', (text) =>
      parseInteger('--limit', text, 0),
    )
    .option('--select <path>', 'print only this part of each value; may be repeated', addPath)
    .option('--follow', 'keep running, and print {"rows","count"} as one line after each change')
    .addHelpText(
      'after',
      examples(
        `query 'orders/*' --where '{"desk":"fx"}' --order-by price:desc --limit 10`,
        `query 'orders/*' --limit 0 --follow | jq .count`,
      ),
    )
    .action(run);
}

async function run(selector: string, json: string | undefined, flags: QueryFlags): Promise<void> {
  checkSelector(selector);
  const { where, orderBy, offset, limit, select } = flags;
  const given = Object.entries({ where, orderBy, offset, limit, select }).filter(([, value]) => value !== undefined);
  const query: Query = { ...parseObject('The query', json ?? '{}'), ...Object.fromEntries(given) };
  if (flags.follow) return withClient(flags, (client) => follow(client, selector, query), { keepReconnecting: true });
  await withClient(flags, async (client) => {
    const { rows, count } = await client.records.find<Value>(selector, query as object);
    for (const row of rows) process.stdout.write(`${formatValue({ ...row })}\n`);
    note(`${rows.length} of ${count} matching records`);
  });
}

/** A slow reader of stdout skips to the current rows. */
function follow(client: Client, selector: string, query: Query): Promise<void> {
  return new Promise((_resolve, reject) => {
    const handle = client.records.query(selector, query);
    let isPrinted = true;
    const print = (): void => {
      if (isPrinted || process.stdout.writableNeedDrain) return;
      isPrinted = true;
      process.stdout.write(`${formatValue({ rows: handle.rows as unknown as Value, count: handle.count })}\n`);
    };
    process.stdout.on('drain', print);
    handle.subscribe(() => {
      isPrinted = false;
      print();
    });
    handle.ready.catch(reject);
    handle.on('status', (status) => {
      if (status === 'stale') note(`Interrupted, and trying again. ${handle.error?.message ?? ''}`);
      else if (status === 'closed' && handle.error) reject(handle.error);
    });
  });
}

function parseObject(source: string, text: string): object {
  const value = parseValue(text);
  if (isFields(value)) return value;
  throw invalidOption(`${source} must be a JSON object, not ${quote(text)}`);
}

function addSortField(text: string, earlier: [string, string][] = []): [string, string][] {
  const [, path, direction = 'asc'] = /^(.*?)(?::(asc|desc))?$/s.exec(text)!;
  return [...earlier, [path!, direction]];
}

function addPath(path: string, earlier: string[] = []): string[] {
  return [...earlier, path];
}
