#!lua flags=allow-oom
-- Reads one page of a log. ../local/page-reader.ts has the same algorithm for a single node: keep the two in step.
-- In: the Redis server's id, an unused epoch, how long an empty name is remembered, FEW_NAMES, STEP_BYTES; the range of
--     names and a Lua pattern for them, the count, the bytes; the position as its shard, epoch, number, name, and
--     name's number or ''.
-- Out: the epoch, the head, the number up to which events are lost or '', the next position as its number, name, and
--     name's number or ''; the forgotten patterns and their numbers, as parts in one part; then names with their
--     events.

local server, new_epoch, grace_ms = take(), take(), tonumber(take())
local FEW_NAMES, STEP_BYTES = tonumber(take()), tonumber(take())
local first_name, last_name, pattern, count, budget = take(), take(), take(), tonumber(take()), tonumber(take())
local log, from_epoch, from, from_name, from_name_number = prefix_of(take()), take(), tonumber(take()), take(), take()

local epoch, head = open_log(log, server, new_epoch)
local found, lost = {}, ''

-- spend and add return whether the page has room for more.
local function spend(bytes)
  budget = budget - STEP_BYTES - bytes
  return budget > 0
end

local function add(name, event)
  table.insert(found, name)
  table.insert(found, event)
  return spend(#name + #event - 16)
end

local function index_after(name, number)
  return redis.call('ZCOUNT', log .. 'events:' .. name, '-inf', number)
end

local function names(limit)
  return redis.call('ZRANGEBYLEX', log .. 'names', first_name, last_name, 'LIMIT', 0, limit)
end

-- Returns the number at which the page became full, if that was before the name's end.
local function backfill_name(name, after)
  local stop = index_after(name, from)
  for index = math.max(after > 0 and index_after(name, after) or 0, stop - count), stop - 1 do
    local event = event_at(log, name, index)
    if not add(name, event) and index + 1 < stop then
      return number_of(event)
    end
  end
end

-- backfill, merge and scan each return the next position.
local function backfill(after)
  if after < from and from_name:match(pattern) then
    local state = state_of(log, from_name)
    local floor = state and state.floor or from
    lost = floor > after and floor or ''
    local stopped = backfill_name(from_name, after)
    if stopped or budget <= 0 then
      return from, from_name, stopped or from
    end
  end
  for _, name in ipairs(names(math.ceil(budget / STEP_BYTES))) do
    local stopped = name:match(pattern) and backfill_name(name, 0)
    if stopped or not spend(0) then
      return from, name, stopped or from
    end
  end
  return from
end

local function advance(cursor)
  cursor.event = event_at(log, cursor.name, cursor.index)
  cursor.index = cursor.index + 1
  cursor.number = cursor.event and number_of(cursor.event)
  return cursor.event
end

local function merge(candidates)
  local cursors = {}
  for _, name in ipairs(candidates) do
    local state = name:match(pattern) and state_of(log, name)
    local cursor = state and { name = name, number = state.floor, index = index_after(name, from) }
    if cursor and (state.floor > from or advance(cursor)) then
      table.insert(cursors, cursor)
    end
  end
  while #cursors > 0 do
    local earliest = 1
    for index = 2, #cursors do
      earliest = cursors[index].number < cursors[earliest].number and index or earliest
    end
    local cursor = cursors[earliest]
    if not cursor.event then
      lost = cursor.number
    elseif not add(cursor.name, cursor.event) then
      return cursor.number
    end
    if not advance(cursor) then
      table.remove(cursors, earliest)
    end
  end
  return head
end

local function scan()
  local limit = math.ceil(budget / STEP_BYTES)
  for _, place in ipairs(redis.call('ZRANGEBYSCORE', log .. 'order', from + 1, '+inf', 'LIMIT', 0, limit)) do
    local number, name = place:match('^(%d+) (.*)$')
    local is_wanted = name:match(pattern)
    local event = is_wanted and redis.call('ZRANGEBYSCORE', log .. 'events:' .. name, number, number)[1]
    if event then
      add(name, event)
    else
      lost = is_wanted and number or lost
      spend(0)
    end
    if budget <= 0 then
      return number
    end
  end
  return head
end

local function read()
  local is_known, last = end_of_epoch(log, from_epoch, epoch, head)
  if not is_known or from > last then
    lost = 0
    return last
  elseif not expire(log, (now()), grace_ms) then
    return from, from_name, from_name_number
  elseif from_name_number ~= '' then
    return backfill(tonumber(from_name_number))
  elseif from == head then
    return head
  end
  local candidates = names(FEW_NAMES + 1)
  return #candidates <= FEW_NAMES and merge(candidates) or scan()
end

local number, name, name_number = read()
local page = { epoch, head, lost, number, name or '', name_number or '' }
table.insert(page, parts(redis.call('HGETALL', log .. 'forgotten')))
for _, item in ipairs(found) do
  table.insert(page, item)
end
return answer(page)
