// The program of each worker of `millrace start --workers`. Its one argument is that command's flags, as JSON.
import { MillraceError } from '../../protocol/errors.ts';
import { Worker } from '../workers/worker.ts';
import { runNode, type StartFlags } from './start.ts';
import { exitOnceWritten } from './terminal.ts';

const worker = new Worker();
try {
  await runNode(JSON.parse(process.argv[2]!) as StartFlags, worker);
  exitOnceWritten(0);
} catch (error) {
  if (!(error instanceof MillraceError)) throw error; // A bug, whose stack is wanted.
  await worker.onFailure(error);
  exitOnceWritten(1);
}
