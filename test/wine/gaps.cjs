// Preloaded into Node under Wine, to get round the two things that Wine 8 lacks. wine.check.js shows each without Millrace.
const { statSync, truncateSync } = require('node:fs');
const { Socket } = require('node:net');
const { join } = require('node:path');

// Wine refuses the socket option TCP_KEEPALIVE, which `fetch` sets before it connects.
Socket.prototype.setKeepAlive = function () {
  return this;
};

// LMDB maps more than its file holds, and commits the map's pages as the file grows. Wine can do neither. So the file gets
// its full size at once, and LMDB is told to map it piece by piece, which commits nothing.
const FILE_BYTES = 16 * 2 ** 20;
const [NO_SUBDIR, REMAP_CHUNKS] = [0x4000, 0x400_0000];

const { dlopen } = process;
process.dlopen = (module, path, ...flags) => {
  dlopen(module, path, ...flags);
  if (path.includes('lmdb-win32')) module.exports.Env = withFixedSize(module.exports.Env);
};

function withFixedSize(Env) {
  return class extends Env {
    open(options, flags, jsFlags) {
      const file = flags & NO_SUBDIR ? options.path : join(options.path, 'data.mdb');
      if (!statSync(file, { throwIfNoEntry: false })?.size) {
        // LMDB writes its two header pages only into an empty file.
        const empty = new Env();
        empty.open({ ...options, mapSize: 2 * options.pageSize }, flags, jsFlags);
        empty.close();
      }
      truncateSync(file, FILE_BYTES);
      return super.open({ ...options, mapSize: FILE_BYTES }, flags | REMAP_CHUNKS, jsFlags);
    }
  };
}
