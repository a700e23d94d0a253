// Usage: node scripts/build-wasm.js [--check]. Rebuilds the committed WebAssembly module, or with --check fails unless
// it is byte for byte what the sources build.
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { main, root, say, ScriptError } from './support/shell.js';
import { compileWasm, WASM } from './support/wasm.js';

await main(async () => {
  const options = process.argv.slice(2).join(' ');
  if (options !== '' && options !== '--check') throw new ScriptError('usage: build-wasm.js [--check]');
  const built = await build();
  if (options === '') {
    writeFileSync(join(root, WASM), built);
    say(`wrote ${WASM} (${built.length} bytes): commit it with the sources`);
  } else if (!built.equals(readFileSync(join(root, WASM)))) {
    throw new ScriptError(`${WASM} is not what the sources build: run "npm run build:wasm", and commit it`);
  }
});

async function build() {
  const folder = mkdtempSync(join(tmpdir(), 'millrace-wasm-'));
  try {
    await compileWasm(join(folder, 'millrace.wasm'));
    return readFileSync(join(folder, 'millrace.wasm'));
  } finally {
    rmSync(folder, { recursive: true });
  }
}
