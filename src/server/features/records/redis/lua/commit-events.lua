-- Goes before commit.lua. It appends the events of the transactions that are stored to their history.

-- Reads the call's part for events, which starts at `at`: the Redis server's id, an unused epoch, and then
-- for each commit a part with its events, as the history's append-events.lua takes them.
local function load_events(at)
  position = at
  local events, stored, server, new_epoch = {}, {}, take(), take()

  -- Call it once for each commit, in order.
  function events.on_commit(is_stored)
    local start = position + 4
    if take() ~= '' and is_stored then
      table.insert(stored, { start, position })
    end
  end

  function events.finish()
    redis.set_repl(redis.REPL_ALL)
    local time = redis.call('TIME')
    local appender = load_appender(server, new_epoch, time[1] * 1000 + math.floor(time[2] / 1000))
    for _, range in ipairs(stored) do
      position = range[1]
      while position < range[2] do
        appender.add(take(), take(), take(), take(), take(), take(), take())
      end
    end
    appender.finish(false)
  end

  return events
end
