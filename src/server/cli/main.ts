#!/usr/bin/env node
// The `millrace` command. Each command's file only declares it, and imports the server or the client when it runs:
// whatever is loaded here stays in the memory of an idle node.
import { readFileSync } from 'node:fs';
import { Command, CommanderError } from 'commander';
import { MillraceError } from '../../protocol/errors.ts';
import { addBuild } from './build.ts';
import { addCall } from './call.ts';
import { addChanges } from './changes.ts';
import { addCheck, addRepair } from './check-repair.ts';
import { addExport } from './export.ts';
import { addGet } from './get.ts';
import { addImport } from './import.ts';
import { addProbe } from './probe.ts';
import { addPub } from './pub.ts';
import { addQuery } from './query.ts';
import { addSet } from './set.ts';
import { addStart } from './start.ts';
import { addSub } from './sub.ts';
import { examples, exitOnceWritten, note } from './terminal.ts';
import { addToken } from './token.ts';
import { addTop } from './top.ts';

const manifest = readFileSync(new URL('../../../package.json', import.meta.url), 'utf8');
const { version } = JSON.parse(manifest) as { version: string };

const program = new Command('millrace')
  .description('A realtime server for browser and Node clients, and the tools to talk to it.')
  .version(version, '-v, --version', 'print the version')
  .enablePositionalOptions()
  .configureOutput({ outputError: (text) => note(text.replace(/^error: /, '')) })
  .exitOverride()
  .addHelpText('after', examples('start', "sub 'chat/*'", 'pub chat/7 hello'));

const commands = [
  addStart,
  addPub,
  addSub,
  addGet,
  addSet,
  addQuery,
  addChanges,
  addCall,
  addTop,
  addExport,
  addImport,
  addCheck,
  addRepair,
  addToken,
  addProbe,
  addBuild,
];
for (const add of commands) add(program);

try {
  await program.parseAsync();
  exitOnceWritten(0);
} catch (error) {
  if (error instanceof CommanderError) {
    exitOnceWritten(error.exitCode); // Commander has printed the help, the version or its complaint.
  } else if (error instanceof MillraceError) {
    note(error.message);
    exitOnceWritten(1);
  } else {
    throw error; // A bug, whose stack is wanted.
  }
}
