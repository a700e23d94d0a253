#!lua flags=allow-oom
-- Sends each other node those events of a batch that it is interested in, as one message.
-- Keys: the hash of interests.
-- In: as the first argument the events, which are protocol messages that start with their names. Then the start of the
--     nodes' channels, and this node's id; then for each run of events with the same first segment, that segment and
--     where the run ends.

local events = ARGV[1]
local outbox = open_outbox(KEYS[1], take(), take())
if not outbox then
  return ''
end

-- Adds the events from `at` to `last` one by one.
local function add_each(at, last)
  while at <= last do
    local start, length, scale, byte = at, 0, 1, 0
    repeat
      byte = events:byte(at)
      at, length, scale = at + 1, length + byte % 128 * scale, scale * 128
    until byte < 128
    -- The message's type is followed by a MessagePack string.
    local tag, name = events:byte(at + 1), nil
    if tag < 0xc0 then
      name = events:sub(at + 2, at + 1 + tag - 0xa0)
    else
      name = struct.unpack(tag == 0xd9 and '>Bc0' or tag == 0xda and '>I2c0' or '>I4c0', events, at + 2)
    end
    at = at + length
    outbox.add(name, events:sub(start, at - 1))
  end
end

-- Where nobody picks among a segment's names, a run is passed on without being read.
local is_uniform, start = {}, 1
while has_input() do
  local segment, last
  segment, last, position = struct.unpack('<I4c0I4', input, position)
  if is_uniform[segment] == nil then
    is_uniform[segment] = outbox.is_uniform(segment)
  end
  if is_uniform[segment] then
    outbox.add(segment .. '/', last - start + 1 == #events and events or events:sub(start, last))
  else
    add_each(start, last)
  end
  start = last + 1
end
-- A replica has no use for the messages.
redis.set_repl(redis.REPL_NONE)
outbox.publish()
return ''
