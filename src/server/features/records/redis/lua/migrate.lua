#!lua flags=allow-oom
-- The steps of ../migration.ts. Format 1 ran on one primary only, so they do not declare their keys. A record that
-- moves frees about as much memory as it takes, so they run in a full Redis too.
-- In: the prefix of keys, the name of a step, and its input.

local keys, step = take(), take()
local META, LEASES, CONNECTIONS = keys .. 'meta', keys .. 'leases', keys .. 'links'
local MIGRATING = '1-to-2'
local steps = {}

-- Begins the migration, unless a node of format 1 may be alive. From then on no such node can join or write.
-- In: the end of a lease that is known not to be renewed any more, or 0.
-- Out: 0 if the migration has begun, or else the latest end of a lease.
function steps.begin()
  if redis.call('HGET', META, 'format') ~= '1' then
    return { 0 }
  end
  local time, latest = redis.call('TIME'), 0
  local leases = redis.call('ZRANGEBYSCORE', LEASES, time[1] * 1000 + time[2] / 1000, '+inf', 'WITHSCORES')
  for index = 1, #leases, 2 do
    if redis.call('HGET', CONNECTIONS, leases[index]) ~= 'left' then
      latest = tonumber(leases[index + 1])
    end
  end
  if latest > tonumber(take()) then
    return { string.format('%d', latest) }
  end
  local connections = redis.call('HGETALL', CONNECTIONS)
  for index = 1, #connections, 2 do
    if connections[index + 1] ~= 'left' then
      redis.call('HSET', CONNECTIONS, connections[index], 'lost')
    end
  end
  redis.call('HSET', META, 'format', MIGRATING)
  return { 0 }
end

-- Reads some entries of format 1. Those of deleted records are in no index, so it scans the keys.
-- In: a cursor, the most keys to look at, and the bytes at which to stop.
-- Out: the cursor to go on with once the entries have moved, or '' at the end; then keys and their entries.
function steps.read()
  local cursor, count, bytes = take(), take(), tonumber(take())
  local page = redis.call('SCAN', cursor, 'MATCH', keys .. '{*}:record:*', 'COUNT', count, 'TYPE', 'string')
  local reply = { page[1] == '0' and '' or page[1] }
  for _, key in ipairs(page[2]) do
    -- The pattern also matches keys of history that have "}:record:" in a name.
    local entry = key:find('^{%d+}:record:', #keys + 1) and redis.call('GET', key)
    if entry and bytes <= 0 then
      reply[1] = cursor
      break
    elseif entry then
      table.insert(reply, key)
      table.insert(reply, entry)
      bytes = bytes - #entry
    end
  end
  return reply
end

local function move_last_writes(writes, keep_ms, span_ms)
  local generation, age, keep, old_keep, span = decode_generations(redis.call('MGET', keys .. 'generations')[1])
  local at, field, bytes = 1, nil, nil
  while at <= #writes do
    field, bytes, at = struct.unpack('<I4c0I4c0', writes, at)
    redis.call('HSET', keys .. 'writes:' .. generation % 2, field, bytes)
  end
  keep, span = math.max(keep, keep_ms), math.min(span, span_ms)
  redis.call('SET', keys .. 'generations', struct.pack(GENERATIONS, generation, age, keep, old_keep, span))
end

-- Moves records, except those that another node has moved. The old key goes last, so a failure loses nothing. `names` is
-- the same in both formats.
-- In: how long to keep last writes; then for each record its old key, its name, its new entry or '', its large value or
--     '', how far back its last writes are complete, and those.
function steps.move()
  local keep_ms = tonumber(take())
  while has_input() do
    local old_key, name = take(), take()
    local entry, value, span_ms, writes = take(), take(), take(), take()
    if redis.call('EXISTS', old_key) == 1 then
      move_last_writes(writes, keep_ms, tonumber(span_ms))
      if value ~= '' then
        redis.call('UNLINK', keys .. 'value:' .. name)
        redis.call('RPUSH', keys .. 'value:' .. name, value)
      end
      if entry ~= '' then
        redis.call('SET', keys .. 'entry:' .. name, entry)
        redis.call('ZADD', keys .. 'names', 0, name)
      end
      redis.call('DEL', old_key)
    end
  end
  return {}
end

-- Ends the migration, once a whole scan has been moved.
function steps.finish()
  if redis.call('HGET', META, 'format') == MIGRATING then
    redis.call('HSET', META, 'format', '2')
  end
  return {}
end

return parts(steps[step]())
