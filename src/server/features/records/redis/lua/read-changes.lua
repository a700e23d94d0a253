#!lua flags=allow-oom
-- Reads the state of the log of changes, and some blocks.
-- Keys: the log's hash and epochs, then the stream of each topic that is asked for.
-- In: the Redis server's id, an unused epoch, the reader's epoch, the bytes for each topic or '' for one header; then for
--     each topic the number after which its blocks are wanted.
-- Out: '' and then the epoch, its start, the head, the end of the reader's epoch or '', the time, the log's hash as
--     parts in one part, and each topic's blocks as parts in one part. Or why the log cannot be read.

local HEADER_BYTES, MAX_COUNT = 37, 256
local log, server, new_epoch, from_epoch, bytes = log_of(KEYS[1]), take(), take(), take(), tonumber(take())

-- Blocks differ greatly in size, so each command asks for twice as many as the one before, if that many would fit.
local function read_blocks(key, after)
  local blocks, size, count = {}, 0, 1
  while true do
    local entries, size_before = redis.call('XRANGE', key, '(' .. after, '+', 'COUNT', count), size
    for _, entry in ipairs(entries) do
      local block = entry[2][2]
      if not bytes then
        return part(block:sub(1, HEADER_BYTES))
      end
      blocks[#blocks + 1], blocks[#blocks + 2] = struct.pack('<I4', #block), block
      after, size = entry[1], size + #block
      if size >= bytes then
        return table.concat(blocks)
      end
    end
    if #entries < count then
      return table.concat(blocks)
    end
    count = math.min(2 * count, MAX_COUNT, math.ceil((bytes - size) * count / (size - size_before)))
  end
end

local function read()
  local epoch, head = open_log(log, server, new_epoch)
  local is_known, last = end_of_epoch(log, from_epoch == '' and epoch or from_epoch, epoch, head)
  local start, time = redis.call('LINDEX', KEYS[2], -1):match(' (%d+)$'), redis.call('TIME')
  local page = { '', epoch, start, string.format('%d', head), is_known and string.format('%d', last) or '' }
  page[6], page[7] = time[1] * 1000 + math.floor(time[2] / 1000), parts(redis.call('HGETALL', KEYS[1]))
  local key = 2
  while has_input() do
    key = key + 1
    page[#page + 1] = read_blocks(KEYS[key], take() .. '-0')
  end
  return page
end

local is_read, page = pcall(read)
return parts(is_read and page or { type(page) == 'table' and page.err or page })
