-- Stores a batch of events, unless that batch is already stored.
-- In: the Redis server's id, an unused epoch, the node's number for the batch, how long to remember that number, how long
--     to remember an emit's key, whether this is an import; then for each event its key or '', with a key also its number
--     and whether the key may have been forgotten, and the event as in append-events.lua. Without events, the script only
--     checks whether the batch is stored.
-- Out: 'stored', and the places of the events whose outcome is unknown, each after a space; 'absent'; or 'refused' and why.

check_connection()
local server, new_epoch, batch, keep_ms, repeat_ms, is_import = take(), take(), take(), take(), take(), take() == '1'
local LAST_BATCH = keys .. 'history:batch:' .. node
local last_batch, its_unknown = (redis.call('GET', LAST_BATCH) or ''):match('^(%d+)(.*)$')
if last_batch == batch then
  return answer({ 'stored', its_unknown })
elseif not has_input() then
  return answer({ 'absent' })
end
-- When out of memory, Redis refuses only a script's first write, so a batch is never left half stored.
local result = redis.pcall('SET', LAST_BATCH, batch, 'PX', keep_ms)
if result.err then
  return answer({ 'refused', result.err })
end

local appender, ranges, unknown, place = load_appender(server, new_epoch, (now())), {}, '', 0

-- Returns whether the emit is new. ../emit-key.ts has the same rule for a single node: keep the two in step.
local function admit(key, number, is_doubtful)
  if not ranges[key] then
    local first, last = (redis.call('GET', key) or ''):match('^(%d+) (%d+)$')
    ranges[key] = { first = tonumber(first) or 1, last = tonumber(last) or 0 }
  end
  local range = ranges[key]
  if number < range.first or number > range.last and is_doubtful then
    unknown = unknown .. ' ' .. place
  elseif number > range.last then
    range.first, range.last, range.has_grown = number == range.last + 1 and range.first or number, number, true
    return true
  end
end

while has_input() do
  local key = take()
  local number, is_doubtful = key ~= '' and tonumber(take()), key ~= '' and take() == '1'
  local shard, name, size, ttl, pattern, time, body = take(), take(), take(), take(), take(), take(), take()
  if not number or admit(prefix_of(shard) .. 'emitted:' .. key, number, is_doubtful) then
    appender.add(shard, name, size, ttl, pattern, time, body)
  end
  place = place + 1
end
appender.finish(is_import)
for key, range in pairs(ranges) do
  if range.has_grown then
    redis.call('SET', key, string.format('%d %d', range.first, range.last), 'PX', repeat_ms)
  end
end
if unknown ~= '' then
  redis.call('APPEND', LAST_BATCH, unknown)
end
return answer({ 'stored', unknown })
