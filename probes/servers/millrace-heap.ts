// Runs inside a measured node. On SIGALRM it collects all garbage, and writes the bytes in use to a file.
import { renameSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';

setFlagsFromString('--expose-gc');
const collect = runInNewContext('gc') as () => void;

process.on('SIGALRM', () => {
  // The memory of buffers is given back only by the collection after the one that finds them unused.
  collect();
  collect();
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  const path = join(tmpdir(), `millrace-heap-${process.pid}`);
  writeFileSync(`${path}.part`, `${heapUsed + arrayBuffers}`);
  renameSync(`${path}.part`, path);
});

export default {};
