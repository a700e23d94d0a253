import { nodeHeaders } from '../../scripts/support/addon.js';
import { root } from '../../scripts/support/shell.js';
import { findTool, needs } from '../support/system-tools.js';
import { run } from './compile.js';

describe("the core's declarations of OpenSSL", () => {
  needs('clang++');

  it("are those of OpenSSL's headers @slow", async () => {
    const flags = ['-std=c++20', '-fsyntax-only', '-Isrc/native', `-isystem${nodeHeaders}`];
    await run(findTool('clang++'), [...flags, 'test/native/openssl-declarations.cc'], { cwd: root });
  });
});
