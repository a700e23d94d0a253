// Builds the portable core: the C++ sources as a WebAssembly module, which is committed so that no user needs a compiler.
import { findProgram, ScriptError, succeeds } from './shell.js';
import { installAdvice } from './system-packages.js';

export const WASM = 'wasm/millrace.wasm';

/** Another version would give other bytes. */
const COMPILER = 'clang++-19';

const TARGET = '--target=wasm32-wasi';

/** All of src/native that needs no sockets, TLS or Node-API. */
const SOURCES = `
  arena audiences backlog commands connection deflate fan-out flush-scheduler frame-parser hosted-transport hub inbox
  message-splitter outbox read-scheduler route-cache utf8 value-scanner wasm/runtime wasm/zlib-streams`
  .trim()
  .split(/\s+/);

const FLAGS = `
  -mbulk-memory -mnontrapping-fptoint -std=c++20 -O3 -DNDEBUG -fno-exceptions
  -fno-rtti -Wall -Wextra -Werror`
  .trim()
  .split(/\s+/);

/** With the stack first, running over its end is a trap and overwrites nothing. */
const LINKER_FLAGS = ['--import-undefined', '--stack-first', '-zstack-size=262144', '--strip-all'];

/**
 * Compiles the module. Its bytes depend on the sources and the toolchain, and not on the folder or the time.
 * @param {string} output
 */
export async function compileWasm(output) {
  const compiler = findProgram(COMPILER);
  if (!compiler) throw new ScriptError(`${COMPILER} is missing. ${installAdvice('wasm32')}`);
  // As one translation unit, which optimizes across files and reads the standard library's headers once.
  const sources = [...SOURCES.flatMap((name) => ['-include', `src/native/${name}.cc`]), 'src/native/wasm/binding.cc'];
  const compile = [compiler, TARGET, ...FLAGS, '-c', ...sources, '-o', `${output}.o`];
  // Given -O, this step would also run any wasm-opt that it finds on PATH.
  const link = [compiler, TARGET, '-mexec-model=reactor', `-Wl,${LINKER_FLAGS.join(',')}`, `${output}.o`, '-o', output];
  if (!(await succeeds(compile)) || !(await succeeds(link))) {
    throw new ScriptError(
      `the portable core did not compile: see the errors above. It needs clang's wasm32 libraries. ${installAdvice('wasm32')}`,
    );
  }
}
