-- Checks commits against the records as they are, stores those that fit, and publishes their changes as one numbered
-- message for each shard. Scripts do not roll back, so whatever could fail is checked before a commit's first write.
-- Keys: first the strings, which start with each shard's state and then one fence; then the others. The input refers to
--     keys by their place in one of these two lists.
-- In: see ../commit-call.ts and ../planned-update.ts.
-- Out: for each shard, as doubles, the number of its last message before and after, and its generation, age and span;
--     then the outcome of each commit; then, if there are changes to log, what append-changes.lua says.
--
-- Every write of a record runs this, and Lua's allocations cost more than the commands do. So a commit that meets no
-- conflict is checked and stored as it is read, without a table of its own.

local unpack_input, call, try = struct.unpack, redis.call, redis.pcall
local READS, DELETES = 0, 2
-- Lua cannot unpack more than about 8,000 values.
local MAX_ARGUMENTS = 2000

local node, connection, keep_ms, rule_ms, budget, string_count, shard_count, sets_fence, has_writes, at =
  unpack_input('<I4c0ddddI4I4BB', input)

local strings = call('MGET', unpack(KEYS, 1, math.min(string_count, MAX_ARGUMENTS)))
for index = MAX_ARGUMENTS + 1, string_count do
  strings[index] = call('MGET', KEYS[index])[1]
end

-- A full Redis refuses only a script's first write, and only one that may need memory. So two writes that change
-- nothing find out whether it takes all writes, only deletions, or none. Once the second has run, a full Redis also
-- takes the fence, queues and last writes that reads and deletions need.
local refusal, deletion_refusal
if has_writes == 1 then
  local result = try('SET', KEYS[1], '', strings[1] and 'NX' or 'XX')
  refusal = result and result.err
  result = refusal and try('PERSIST', KEYS[1])
  deletion_refusal = type(result) == 'table' and result.err
end

-- A call that was sent on an earlier connection may arrive after the node has tried its commits again.
local fence = shard_count + 1
if strings[fence] and (tonumber(strings[fence]) or 0) > connection then
  return redis.error_reply('MILLRACE this connection has been replaced')
elseif sets_fence == 1 then
  call('SET', KEYS[fence], connection, 'PX', '3600000')
end

local shards = {}
for index = 1, shard_count do
  local channels, writes_key
  channels, writes_key, at = unpack_input('<I4c0I4', input, at)
  local _, generation, _, _, old_keep = decode_state(strings[index])
  shards[index] = {
    channels = channels,
    -- Whether it has been written to, and if so whether durably.
    is_durable = nil,
    message = false,
  }
  if writes_key > 0 then
    shards[index].writes = KEYS[string_count + writes_key + generation % 2]
    shards[index].old_writes = old_keep > 0 and KEYS[string_count + writes_key + 1 - generation % 2]
  end
end

-- A call with changes to log or with events has append-changes.lua and commit-events.lua before it.
local log_bytes, log_at = unpack_input('<I4', input, at)
local change_log = log_bytes > 0 and load_change_log(log_at, string_count)
local event_bytes, events_at = unpack_input('<I4', input, log_at + log_bytes)
local events = event_bytes > 0 and load_events(events_at)
at = events_at + event_bytes

-- Entries are collected and stored with one command, and so are each shard's last writes.
local entries, entry_count, last_write_count, is_durable = {}, 0, 0, true

-- Stores what has been collected. Later writes reach the append-only file and the replicas only if they are `durable`.
local function flush(durable)
  if entry_count > 0 then
    call('MSET', unpack(entries, 1, entry_count))
  end
  for index = 1, last_write_count > 0 and shard_count or 0 do
    local shard = shards[index]
    if shard.last_writes then
      call('HSET', shard.writes, unpack(shard.last_writes))
      shard.last_writes = false
    end
  end
  if durable ~= is_durable then
    redis.set_repl(durable and redis.REPL_ALL or redis.REPL_NONE)
  end
  entry_count, last_write_count, is_durable = 0, 0, durable
end

local positions, outcomes, conflicts = {}, {}, nil
while at <= #input do
  local length, count, kind, own_budget, start = unpack_input('<I4I4Bd', input, at)
  local commit_end, fits, is_queued, damage = at + 4 + length, true, false, nil
  at = start

  for _ = 1, count do
    local shard, turn, entry_key, _, expected, check_count, probe_count
    shard, turn, entry_key, _, expected, check_count, probe_count, at = unpack_input(CONDITIONS, input, at)
    fits = fits and is_expected(strings[entry_key], expected)
    is_queued = is_queued or turn == HOLD_TURN or turn ~= NO_TURN and strings[entry_key + 1]
    for _ = 1, check_count do
      local bytes, is_within
      bytes, is_within, at = check_last_write(shards[shard], at)
      damage = fits and type(bytes) == 'table' and bytes.err or damage
      fits = fits and is_within
    end
    -- A probe reads a key that the commit writes to. It finds one of another type, or of another length than is given.
    for _ = 1, probe_count do
      local command, key, size
      command, key, size, at = unpack_input(PROBE, input, at)
      key = command == 'EXISTS' and KEYS[key] or command == 'HLEN' and shards[shard].writes or KEYS[string_count + key]
      local result = fits and try(command, key)
      if type(result) == 'table' or result and size >= 0 and result ~= size then
        damage = key .. ': ' .. (type(result) == 'table' and result.err or 'it is not what the record needs')
      end
    end
  end

  local outcome, updates = damage and part('x') .. part(damage), nil
  if is_queued or not fits then
    flush(false)
    conflicts = conflicts or load_conflicts(node, shards, strings, string_count, budget, rule_ms)
    updates = conflicts.read(start, count)
    outcome = conflicts.wait(updates) or outcome or not fits and conflicts.describe(updates, own_budget)
  end
  local why = kind == DELETES and deletion_refusal or kind ~= DELETES and kind ~= READS and refusal
  outcome = outcome or why and part('r') .. part(why)
  if change_log then
    local obstacle = change_log.check(count)
    outcome = outcome or obstacle
    if not outcome then
      change_log.add()
    end
  end
  if events then
    events.on_commit(not outcome)
  end

  while not outcome and at < commit_end do
    local shard, durable, entry_key, entry, changes, write_count, command_count
    shard, durable, entry_key, entry, changes, write_count, command_count, at =
      unpack_input('<BBI4I4c0I4c0I4I4', input, at)
    shard, durable = shards[shard], durable == 1
    if durable ~= is_durable or entry_count > MAX_ARGUMENTS then
      flush(durable)
    end
    shard.is_durable = shard.is_durable or durable
    if entry_key > 0 then
      strings[entry_key] = entry
    end
    if entry ~= '' then
      entry_count = entry_count + 2
      entries[entry_count - 1], entries[entry_count] = KEYS[entry_key], entry
    elseif entry_key > 0 then
      call('UNLINK', KEYS[entry_key])
    end
    if changes ~= '' then
      shard.message = shard.message or { '' }
      shard.message[#shard.message + 1] = changes
    end
    for _ = 1, write_count do
      local last_writes = shard.last_writes or {}
      local length = #last_writes
      last_writes[length + 1], last_writes[length + 2], at = unpack_input('<I4c0I4c0', input, at)
      shard.last_writes, shard.has_last_writes, last_write_count = last_writes, true, last_write_count + 2
      if last_write_count > MAX_ARGUMENTS then
        flush(durable)
      end
    end
    for _ = 1, command_count do
      local command, key, argument_count, first, second, third
      command, key, argument_count, first, second, third, at = unpack_input('<I4c0I4BI4c0I4c0I4c0', input, at)
      call(command, KEYS[string_count + key], unpack({ first, second, third }, 1, argument_count))
    end
  end

  if updates then
    flush(false)
    conflicts.finish(updates, not outcome)
  end
  outcomes[#outcomes + 1], at = outcome or '\0\0\0\0', commit_end
end

for index, shard in ipairs(shards) do
  local number, generation, age, keep, old_keep, span = decode_state(strings[index])
  local next_number = shard.message and number + 1 or number
  if shard.is_durable ~= nil then
    if shard.is_durable ~= is_durable then
      flush(shard.is_durable)
    end
    keep = shard.has_last_writes and keep < keep_ms and keep_ms or keep
    entry_count = entry_count + 2
    entries[entry_count - 1] = KEYS[index]
    entries[entry_count] = struct.pack(STATE, next_number, generation, age, keep, old_keep, span)
  end
  if shard.message then
    shard.message[1] = struct.pack('<d', next_number)
  end
  positions[index] = struct.pack('<ddddd', number, next_number, generation, age, span)
end
flush(false)
outcomes[#outcomes + 1] = change_log and change_log.finish() or nil
for _, shard in ipairs(shards) do
  if shard.message then
    call('SPUBLISH', shard.channels .. 'changes', table.concat(shard.message))
  end
end
if events then
  events.finish()
end
return table.concat(positions) .. table.concat(outcomes)
