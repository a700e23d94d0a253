-- Checks commits against the records as they are, stores those that fit, and sends each node one message with the
-- changes that it subscribes to. Scripts do not roll back, so whatever could fail is checked before a commit's first write.
-- Keys: first the strings, which start with `generations`; then the others. The input refers to keys by their place in
--     one of these two lists.
-- In: see ../commit-call.ts and ../planned-update.ts.
-- Out: as doubles, the generation of last writes, its age and its span; then the outcome of each commit; then, if there
--     are changes to log, what append-changes.lua says.
--
-- Every write of a record runs this, and Lua's allocations cost more than the commands do. So a commit that meets no
-- conflict is checked and stored as it is read, without a table of its own, and commands take many records at once.

local unpack_input, call, try = struct.unpack, redis.call, redis.pcall
local READS, DELETES = 0, 2
local NEEDS_NO_ENTRY, NEEDS_NAMES, NEEDS_EXPIRY, NEEDS_LAST_WRITES = 1, 2, 4, 8
-- Lua cannot unpack more than about 8,000 values.
local MAX_ARGUMENTS = 2000
-- Where the name starts in `entry:NAME`.
local name_at = #keys + 7

local keep_ms, rule_ms, budget, expires_at, string_count, has_writes, header, interest_key, interest_channels, at =
  unpack_input('<ddddI4BI4c0I4I4c0', input)

-- Runs MGET, or HMGET on the hash `key`, for any number of items. Returns their values, or an error.
local function get_all(key, items, count)
  local values
  for first = 1, count, MAX_ARGUMENTS do
    local last = math.min(count, first + MAX_ARGUMENTS - 1)
    local some = key and try('HMGET', key, unpack(items, first, last)) or call('MGET', unpack(items, first, last))
    if some.err then
      return { err = key .. ': ' .. some.err }
    end
    for index = 1, values and #some or 0 do
      values[first + index - 1] = some[index]
    end
    values = values or some
  end
  return values
end

local strings = get_all(nil, KEYS, string_count)
local generation, age, keep, old_keep, span = decode_generations(strings[1])

-- A node's interests go with its lease. Without them it has missed changes, which the results of its reads would include.
if has_writes == 1 or request ~= '' then
  check_connection()
end

-- A full Redis refuses only a script's first write, and only one that may need memory. So two writes that change
-- nothing find out whether it takes all writes, only deletions, or none. Once the second has run, a full Redis also
-- takes the queues and last writes that reads and deletions need.
local refusal, deletion_refusal
if has_writes == 1 then
  local result = try('SET', KEYS[1], '', strings[1] and 'NX' or 'XX')
  refusal = result and result.err
  result = refusal and try('PERSIST', KEYS[1])
  deletion_refusal = type(result) == 'table' and result.err
end

-- The last writes that the conditions are about, in their order. `last_writes.err` says why they cannot be read.
local last_writes, checked = nil, 0
local fields_bytes, fields_at = unpack_input('<I4', input, at)
at = fields_at + fields_bytes
if fields_bytes > 0 then
  local fields, count = {}, 0
  while fields_at < at do
    count = count + 1
    fields[count], fields_at = unpack_input('<I4c0', input, fields_at)
  end
  last_writes = get_all(keys .. 'writes:' .. generation % 2, fields, count)
  local older = old_keep > 0 and get_all(keys .. 'writes:' .. 1 - generation % 2, fields, count)
  for index = 1, older and count or 0 do
    last_writes[index], last_writes.err = last_writes[index] or older[index], last_writes.err or older.err
  end
end

-- A call with changes to log or with events has append-changes.lua and commit-events.lua before it.
local log_bytes, log_at = unpack_input('<I4', input, at)
local change_log = log_bytes > 0 and load_change_log(log_at, string_count)
local event_bytes, events_at = unpack_input('<I4', input, log_at + log_bytes)
local events = event_bytes > 0 and load_events(events_at)
at = events_at + event_bytes

local outbox = interest_key > 0 and open_outbox(KEYS[string_count + interest_key], interest_channels, node)

-- Each node wakes up in time for the first record to expire, and then finds the next by itself.
if expires_at > 0 then
  local first = try('ZRANGE', keys .. 'expiry', '0', '0', 'WITHSCORES')[2]
  if not first or expires_at < tonumber(first) then
    redis.set_repl(redis.REPL_NONE)
    call('SPUBLISH', channels .. 'expiry', struct.pack('<d', expires_at))
    redis.set_repl(redis.REPL_ALL)
  end
end

-- Says what is wrong with the shared keys that an update `needs`, if one has another type. Each mix is looked at once.
local obstacles, has_strangers = {}, nil
local function find_obstacle(needs)
  local function probe(need, command, name)
    local result = bit.band(needs, need) > 0 and try(command, keys .. name)
    return type(result) == 'table' and keys .. name .. ': ' .. result.err
  end
  -- MGET reads a key of another type as missing, but EXISTS counts it.
  if bit.band(needs, NEEDS_NO_ENTRY) > 0 and has_strangers == nil then
    has_strangers = string_count > MAX_ARGUMENTS
    local count = has_strangers and 0 or call('EXISTS', unpack(KEYS, 1, string_count))
    for index = 1, string_count do
      count = strings[index] and count - 1 or count
    end
    has_strangers = has_strangers or count ~= 0
  end
  obstacles[needs] = probe(NEEDS_NAMES, 'ZCARD', 'names')
    or probe(NEEDS_EXPIRY, 'ZCARD', 'expiry')
    or probe(NEEDS_LAST_WRITES, 'HLEN', 'writes:' .. generation % 2)
  return obstacles[needs]
end

-- Entries, new names and last writes are collected, and each kind is stored with one command.
local entries, entry_count, names, name_count, writes, write_count = {}, 0, nil, 0, nil, 0
local is_durable, has_last_writes = true, false

-- Stores what has been collected. Later writes reach the append-only file and the replicas only if they are `durable`.
local function flush(durable)
  if entry_count > 0 then
    call('MSET', unpack(entries, 1, entry_count))
  end
  if name_count > 0 then
    call('ZADD', keys .. 'names', unpack(names, 1, name_count))
  end
  if write_count > 0 then
    call('HSET', keys .. 'writes:' .. generation % 2, unpack(writes, 1, write_count))
    has_last_writes = true
  end
  if durable ~= is_durable then
    redis.set_repl(durable and redis.REPL_ALL or redis.REPL_NONE)
  end
  entry_count, name_count, write_count, is_durable = 0, 0, 0, durable
end

local outcomes, conflicts = { struct.pack('<ddd', generation, age, span) }, nil
while at <= #input do
  local length, count, kind, own_budget, start = unpack_input('<I4I4Bd', input, at)
  local commit_end, checked_before, fits, is_queued, damage = at + 4 + length, checked, true, false, nil
  at = start

  for _ = 1, count do
    local turn, needs, entry_key, value_key, expected, items, check_count
    turn, needs, entry_key, value_key, expected, items, check_count, at = unpack_input(CONDITIONS, input, at)
    fits = fits and is_expected(strings[entry_key], expected)
    is_queued = is_queued or turn == HOLD_TURN or turn ~= NO_TURN and strings[entry_key + 1]
    for _ = 1, check_count do
      local is_within, problem
      checked = checked + 1
      is_within, problem, at = check_last_write(last_writes, checked, at)
      damage = fits and problem or damage
      fits = fits and is_within
    end
    if fits and needs > 0 then
      local obstacle = obstacles[needs]
      damage = obstacle or obstacle == nil and find_obstacle(needs) or damage
      if has_strangers and needs % 2 == NEEDS_NO_ENTRY and call('EXISTS', KEYS[entry_key]) == 1 then
        damage = KEYS[entry_key] .. ': it has the wrong type'
      end
    end
    if fits and items > 0 and try('LLEN', KEYS[string_count + value_key]) ~= items then
      damage = KEYS[string_count + value_key] .. ': it is not what the record needs'
    end
  end

  local outcome, updates = damage and part('x') .. part(damage), nil
  if is_queued or not fits then
    flush(false)
    conflicts = conflicts or load_conflicts(strings, string_count, last_writes, budget, rule_ms)
    updates = conflicts.read(start, count, checked_before)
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
    local durable, adds_name, entry_key, entry, change_bytes, last_write_count, command_count
    durable, adds_name, entry_key, entry, change_bytes, at = unpack_input('<BBI4I4c0I4', input, at)
    durable = durable == 1
    if durable ~= is_durable or entry_count > MAX_ARGUMENTS then
      flush(durable)
    end
    if entry_key > 0 then
      strings[entry_key] = entry
    end
    if entry ~= '' then
      entry_count = entry_count + 2
      entries[entry_count - 1], entries[entry_count] = KEYS[entry_key], entry
    elseif entry_key > 0 then
      call('UNLINK', KEYS[entry_key])
    end
    if outbox and change_bytes > 0 then
      outbox.add(KEYS[entry_key]:sub(name_at), input:sub(at, at + change_bytes - 1))
    end
    last_write_count, command_count, at = unpack_input('<I4I4', input, at + change_bytes)
    for _ = 1, last_write_count do
      writes, write_count = writes or {}, write_count + 2
      writes[write_count - 1], writes[write_count], at = unpack_input('<I4c0I4c0', input, at)
      if write_count > MAX_ARGUMENTS then
        flush(durable)
      end
    end
    for _ = 1, command_count do
      local command, key, argument_count, first, second, third
      command, key, argument_count, first, second, third, at = unpack_input('<I4c0I4BI4c0I4c0I4c0', input, at)
      call(command, KEYS[string_count + key], unpack({ first, second, third }, 1, argument_count))
    end
    if adds_name == 1 then
      names, name_count = names or {}, name_count + 2
      names[name_count - 1], names[name_count] = '0', KEYS[entry_key]:sub(name_at)
    end
  end

  if updates then
    flush(false)
    conflicts.finish(updates, not outcome)
  end
  outcomes[#outcomes + 1], at = outcome or '\0\0\0\0', commit_end
end

flush(false)
if has_last_writes and keep < keep_ms then
  redis.set_repl(redis.REPL_ALL)
  call('SET', KEYS[1], struct.pack(GENERATIONS, generation, age, keep_ms, old_keep, span))
  redis.set_repl(redis.REPL_NONE)
end
outcomes[#outcomes + 1] = change_log and change_log.finish() or nil
if outbox then
  outbox.publish(header)
end
if events then
  events.finish()
end
return answer_bytes(table.concat(outcomes))
