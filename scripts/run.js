// Usage: node scripts/run.js <file> [arguments]. Makes the clone ready, and then runs the file in this process, so that
// a signal which npm passes on reaches it.
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { root, succeeds } from './support/shell.js';

// The build has a process of its own, or the compilers' memory would stay with the program.
if (!(await succeeds([process.execPath, 'scripts/prepare.js']))) process.exit(1);

const file = join(root, process.argv[2] ?? '');
process.argv.splice(1, 2, file);
await import(pathToFileURL(file).href);
