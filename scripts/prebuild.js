// Puts the built addon where node-gyp-build looks in a package. npm runs this before it packs a clone, or installs one.
import { cpSync, existsSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { ADDON, PACKED_GYP_FILE } from './support/addon.js';
import { root } from './support/shell.js';

const { platform, arch } = process;
const { header } = /** @type {{ header: { glibcVersionRuntime?: string } }} */ (process.report.getReport());
const libc = platform === 'linux' ? [header.glibcVersionRuntime ? 'glibc' : 'musl'] : [];
const name = ['millrace', 'napi', ...libc, 'node'].join('.');

// A binary that another platform left here may be of other sources.
rmSync(join(root, 'prebuilds'), { recursive: true, force: true });
// Without a compiler there is none, and the package runs on the portable core.
if (existsSync(join(root, ADDON))) cpSync(join(root, ADDON), join(root, 'prebuilds', `${platform}-${arch}`, name));
cpSync(join(root, 'binding.gyp'), join(root, PACKED_GYP_FILE));
