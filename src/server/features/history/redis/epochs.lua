-- The epochs of a log of events or of changes: see ../epochs.ts. `log` is the prefix of these keys, which are a stored
-- format:
--
--   log          hash: the `head`, the current `epoch`, and the Redis `server` on which that began
--   epochs       list, oldest first: 'epoch start'

local MAX_EPOCHS = 256

-- Returns the epoch and the head. A new epoch begins if the Redis process has changed, because after a restart or a
-- failover the last entries of the old epoch may be missing.
local function open_log(log, server, new_epoch)
  local stored = redis.call('HMGET', log .. 'log', 'epoch', 'head', 'server')
  local head = tonumber(stored[2]) or 0
  if stored[3] == server then
    return stored[1], head
  end
  redis.call('HSET', log .. 'log', 'epoch', new_epoch, 'server', server)
  redis.call('RPUSH', log .. 'epochs', new_epoch .. ' ' .. string.format('%d', head))
  redis.call('LTRIM', log .. 'epochs', -MAX_EPOCHS, -1)
  return new_epoch, head
end

-- Forgets all epochs, so that no earlier position is valid any more. The next open_log begins a new epoch.
local function reset_epochs(log)
  redis.call('DEL', log .. 'epochs')
  redis.call('HDEL', log .. 'log', 'server')
end

-- Returns whether the log has had `from_epoch`, and the last number that a reader of that epoch can have seen.
local function end_of_epoch(log, from_epoch, epoch, head)
  if from_epoch == epoch then
    return true, head
  end
  local is_known, start = false, head
  for _, entry in ipairs(redis.call('LRANGE', log .. 'epochs', 0, -1)) do
    local each, its_start = entry:match('^(%d+) (%d+)$')
    start = tonumber(its_start)
    if is_known then
      break
    end
    is_known = each == from_epoch
  end
  return is_known, start
end
