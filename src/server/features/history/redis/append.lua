-- Numbers, stores and publishes a batch of events, unless that batch is already stored.
-- In: the Redis server's id, an unused epoch, the node's number for the batch, how long to remember that number,
--     whether this is an import; then for each event its shard, name, size, ttl or 0, pattern, time or '', and body.
--     Without events, the script only checks whether the batch is stored.
-- Out: 'stored'; 'absent'; or 'refused' and why.
-- Publishes for each shard: a zero byte, then as parts the shard, the epoch, the head before, and names with their
--     events. An import publishes nothing, and resets the epochs of the logs instead.

check_connection()
local server, new_epoch, batch, keep_ms, is_import = take(), take(), take(), take(), take() == '1'
local LAST_BATCH = keys .. 'history:batch:' .. node
if redis.call('GET', LAST_BATCH) == batch then
  return answer({ 'stored' })
elseif not has_input() then
  return answer({ 'absent' })
end
-- When out of memory, Redis refuses only a script's first write, so a batch is never left half stored.
local result = redis.pcall('SET', LAST_BATCH, batch, 'PX', keep_ms)
if result.err then
  return answer({ 'refused', result.err })
end

local time = now()
local shards = {}

local function open_shard(shard)
  local log = prefix_of(shard)
  local epoch, head = open_log(log, server, new_epoch)
  shards[shard] = { log = log, head = head, names = {}, order = {}, message = { '\0', parts({ shard, epoch, head }) } }
  return shards[shard]
end

local function add(shard_number, name, size, ttl, pattern, given_time, body)
  local shard = shards[shard_number] or open_shard(shard_number)
  local added = shard.names[name] or { events = {}, excess = 0 }
  shard.names[name] = added
  shard.head = shard.head + 1
  local number = string.format('%d', shard.head)
  local event = struct.pack('<dd', shard.head, tonumber(given_time) or time) .. body
  table.insert(added.events, number)
  table.insert(added.events, event)
  table.insert(shard.order, number)
  table.insert(shard.order, number .. ' ' .. name)
  table.insert(shard.message, part(name) .. part(event))
  -- How many of this batch's events the name's size limit drops. If negative, that many earlier events can stay.
  local excess = #added.events / 2 - tonumber(size)
  added.excess = #added.events == 2 and excess or math.max(added.excess, excess)
  added.ttl, added.pattern = tonumber(ttl), pattern
end

local function store(log, name, added)
  local state = state_of(log, name)
  if not state then
    redis.call('ZADD', log .. 'names', 0, name)
  elseif state.ttl > 0 and added.ttl == 0 then
    redis.call('ZREM', log .. 'due', name)
  end
  state = { floor = state and state.floor or 0, ttl = added.ttl, pattern = added.pattern }
  local earlier = redis.call('ZCARD', log .. 'events:' .. name)
  redis.call('ZADD', log .. 'events:' .. name, unpack(added.events))
  drop(log, name, state, earlier + added.excess)
  save_state(log, name, state)
  if state.ttl > 0 then
    local oldest = event_at(log, name, 0)
    redis.call('ZADD', log .. 'due', oldest and time_of(oldest) + state.ttl or time, name)
  end
end

while has_input() do
  add(take(), take(), take(), take(), take(), take(), take())
end
-- See ../../events/redis/shard-channels.ts.
local is_broadcast = redis.call('EXISTS', keys .. 'board:broadcast') == 1
for number, shard in pairs(shards) do
  redis.call('HSET', shard.log .. 'log', 'head', shard.head)
  redis.call('ZADD', shard.log .. 'order', unpack(shard.order))
  for name, added in pairs(shard.names) do
    store(shard.log, name, added)
  end
  if is_import then
    reset_epochs(shard.log)
  else
    redis.call('PUBLISH', channels .. 'events:' .. (is_broadcast and 'all' or number), table.concat(shard.message))
  end
end
return answer({ 'stored' })
