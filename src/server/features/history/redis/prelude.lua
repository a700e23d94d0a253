-- Goes before every history script. Each shard is one log, with these keys after its prefix. This is a stored format.
--
--   log, epochs  see epochs.lua
--   forgotten    hash: pattern -> the highest number among its forgotten names
--   names        sorted set, by name
--   states       hash: name -> 'floor ttl pattern', where floor is the number of the last event dropped, and 0 is none
--   events:NAME  sorted set, by number: the number f64, the time f64 (little-endian), the body
--   order        sorted set, by number: 'number name', for each event and each floor
--   due          sorted set: name, by when something of it expires
--   emitted:KEY  string: 'first last', the range of an emit's key (see ../emit-key.ts). It expires
--
-- A script that reads or expires events finds their names in these indexes, and so cannot declare their keys.

local DROPS_AT_ONCE = 500
local sweep_steps = 1000

local function prefix_of(shard)
  return keys .. '{' .. shard .. '}:history:'
end

local function state_of(log, name)
  local floor, ttl, pattern = (redis.call('HGET', log .. 'states', name) or ''):match('^(%d+) (%d+) (.*)$')
  return floor and { floor = tonumber(floor), ttl = tonumber(ttl), pattern = pattern }
end

local function save_state(log, name, state)
  redis.call('HSET', log .. 'states', name, state.floor .. ' ' .. state.ttl .. ' ' .. state.pattern)
end

-- Indexes start at 0, with the oldest event that the name has.
local function event_at(log, name, index)
  return redis.call('ZRANGE', log .. 'events:' .. name, index, index)[1]
end

local function number_of(event)
  return (struct.unpack('<d', event))
end

local function time_of(event)
  return (struct.unpack('<d', event, 9))
end

-- Drops a name's oldest events. The last one dropped stays in `order`, so that readers can detect the loss.
local function drop(log, name, state, count)
  for left = count, 1, -DROPS_AT_ONCE do
    local dropped, places = redis.call('ZPOPMIN', log .. 'events:' .. name, math.min(left, DROPS_AT_ONCE)), {}
    for index = 2, #dropped, 2 do
      table.insert(places, state.floor .. ' ' .. name)
      state.floor = tonumber(dropped[index])
    end
    redis.call('ZREM', log .. 'order', unpack(places))
  end
end

local function forget(log, name, state)
  if state.floor > (tonumber(redis.call('HGET', log .. 'forgotten', state.pattern)) or 0) then
    redis.call('HSET', log .. 'forgotten', state.pattern, state.floor)
  end
  redis.call('ZREM', log .. 'order', state.floor .. ' ' .. name)
  redis.call('ZREM', log .. 'names', name)
  redis.call('ZREM', log .. 'due', name)
  redis.call('HDEL', log .. 'states', name)
end

-- Drops what has expired, and forgets names that have been empty for `grace_ms`. Returns whether it got to the end.
local function expire(log, time, grace_ms)
  for _, name in ipairs(redis.call('ZRANGEBYSCORE', log .. 'due', '-inf', time, 'LIMIT', 0, sweep_steps)) do
    local state, oldest = state_of(log, name), event_at(log, name, 0)
    if not state then
      redis.call('ZREM', log .. 'due', name)
    elseif not oldest then
      forget(log, name, state)
    else
      while oldest and time_of(oldest) + state.ttl <= time and sweep_steps > 1 do
        drop(log, name, state, 1)
        oldest = event_at(log, name, 0)
        sweep_steps = sweep_steps - 1
      end
      save_state(log, name, state)
      redis.call('ZADD', log .. 'due', oldest and time_of(oldest) + state.ttl or time + grace_ms, name)
    end
    sweep_steps = sweep_steps - 1
    if sweep_steps <= 0 then
      return false
    end
  end
  return true
end
