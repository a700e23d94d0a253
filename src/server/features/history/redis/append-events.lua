-- Goes after prelude.lua and outbox.lua. It numbers, stores and publishes events, for append.lua and for a commit of
-- records. A node gets a part for each log that it is interested in. That holds, as parts, the shard, the epoch, the head
-- before, and names with their events.

local function load_appender(server, new_epoch, time)
  local appender, shards = {}, {}

  local function open_shard(shard)
    local log = prefix_of(shard)
    local epoch, head = open_log(log, server, new_epoch)
    shards[shard] = { log = log, head = head, names = {}, order = {}, message = { parts({ shard, epoch, head }) } }
    return shards[shard]
  end

  -- Takes an event as `eventParts` in scripts.ts lists it. Nothing is stored before `finish`.
  function appender.add(shard_number, name, size, ttl, pattern, given_time, body)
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

  -- `list` has scores and members in turn. Lua cannot unpack more than about 8,000 values.
  local function add_all(key, list)
    for first = 1, #list, 2000 do
      redis.call('ZADD', key, unpack(list, first, math.min(#list, first + 1999)))
    end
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
    add_all(log .. 'events:' .. name, added.events)
    drop(log, name, state, earlier + added.excess)
    save_state(log, name, state)
    if state.ttl > 0 then
      local oldest = event_at(log, name, 0)
      redis.call('ZADD', log .. 'due', oldest and time_of(oldest) + state.ttl or time, name)
    end
  end

  -- An import publishes nothing, and resets the epochs of the logs instead.
  function appender.finish(is_import)
    local outbox = not is_import and open_outbox(keys .. 'interest:history', channels .. 'history:')
    for number, shard in pairs(shards) do
      redis.call('HSET', shard.log .. 'log', 'head', shard.head)
      add_all(shard.log .. 'order', shard.order)
      for name, added in pairs(shard.names) do
        store(shard.log, name, added)
      end
      if is_import then
        reset_epochs(shard.log)
      elseif outbox then
        outbox.add(number, part(table.concat(shard.message)))
      end
    end
    if outbox then
      outbox.publish()
    end
  end

  return appender
end
