-- Goes before commit.lua. It has the conditions of a commit, and what happens when one does not hold.
--
-- Nodes that contend for a record wait in a queue, and only the first may write. Otherwise the last writer, which alone
-- knows the entry without reading it, would always win. A queue is "t" or, while its first node holds the turn, "h",
-- followed by the nodes' ids. It expires if its first node does nothing, and the others then form a new one. A held turn
-- lasts longer by the time that an async rule may take. Queues only provide fairness, so they are not replicated, and a
-- failure to store one is ignored.

local CONDITIONS, BOUNDS_BYTES = '<c1BI4I4I4c0I4I4', 32
local NO_TURN, HOLD_TURN = 'n', 'h'

-- `expected` is a head, '' for no entry, or one byte that matches nothing.
local function is_expected(stored, expected)
  if stored then
    return #expected > 1 and stored:sub(1, #expected) == expected
  end
  return expected == ''
end

-- Reads from the input the bounds for the one of `last_writes` at `index`. Returns whether it is within them, what is
-- wrong if it cannot be read, and where the input goes on.
local function check_last_write(last_writes, index, start)
  local min_id, max_id, max_epoch, max_refused_id, at = struct.unpack('<dddd', input, start)
  local bytes, id, _, epoch, refused_id = last_writes[index], 0, 0, 0, 0
  if last_writes.err or bytes and #bytes ~= 32 then
    return true, last_writes.err or 'a last write is damaged', at
  elseif bytes then
    id, _, epoch, refused_id = struct.unpack('<dddd', bytes)
  end
  return min_id <= id and id <= max_id and epoch <= max_epoch and refused_id <= max_refused_id, nil, at
end

-- Lua makes a script's functions anew for each run, so these are made only by a run that meets a conflict.
local function load_conflicts(strings, string_count, last_writes, budget, rule_ms)
  local TAKEN, HELD = 't', 'h'
  local TURN_MS = 500
  local SAME, WHOLE, TAIL, OMITTED = '=', 'w', 't', 'o'
  local HEAD_BYTES, LARGE_HEAD_BYTES = 73, 89
  local conflicts = {}

  local function place_in(queue)
    for at = 2, queue and #queue or 0, #node do
      if queue:sub(at, at + #node - 1) == node then
        return at
      end
    end
  end

  local function is_first(update)
    return not update.queue or update.queue:sub(2, 1 + #node) == node
  end

  local function start_turn(update, kind, nodes)
    update.queue = kind .. nodes
    redis.pcall('SET', update.turns_key, update.queue, 'PX', kind == HELD and TURN_MS + rule_ms or TURN_MS)
  end

  -- Gives the turn to the next node that is listening, and sends it the entry.
  local function pass_turn(update)
    local message = part(KEYS[update.entry_key]:sub(#keys + 7)) .. (strings[update.entry_key] or '')
    for at = 2 + #node, #update.queue, #node do
      local channel = channels .. 'turns:' .. update.queue:sub(at, at + #node - 1)
      if redis.call('SPUBLISH', channel, message) > 0 then
        return start_turn(update, TAKEN, update.queue:sub(at))
      end
    end
    update.queue = false
    redis.pcall('DEL', update.turns_key)
  end

  local function go_to_back(update)
    if place_in(update.queue) == 2 then
      pass_turn(update)
    end
    local queue, place = update.queue, place_in(update.queue)
    if not queue then
      return start_turn(update, TAKEN, node)
    end
    update.queue = (place and queue:sub(1, place - 1) .. queue:sub(place + #node) or queue) .. node
    redis.pcall('SET', update.turns_key, update.queue, 'XX', 'KEEPTTL')
  end

  -- The last writes of the update's writers, unless all are within their bounds.
  local function last_writes_of(update)
    local found, fit, at = {}, true, update.checks_at
    for index = 1, update.check_count do
      local is_within, problem
      is_within, problem, at = check_last_write(last_writes, update.checked + index, at)
      if problem then
        error(problem, 0)
      end
      found[index], fit = last_writes[update.checked + index] or '', fit and is_within
    end
    return fit and {} or found
  end

  -- What the node needs to bring its copy of the entry up to date, if that fits in what is left of the budget.
  local function describe(update)
    local stored, expected, kind, items = strings[update.entry_key], update.expected, WHOLE, {}
    local is_large, from, bytes = stored and #stored == LARGE_HEAD_BYTES and stored:find('^[lL]'), 0, #(stored or '')
    if is_expected(stored, expected) then
      kind, stored, bytes, is_large = SAME, '', 0, false
    elseif is_large then
      local _, _, patch_bytes, size = struct.unpack('<I4I4I4I4', stored, HEAD_BYTES + 1)
      bytes = size + patch_bytes
      if #expected == LARGE_HEAD_BYTES then
        -- Each appended item starts with the stamp that it builds on.
        local known_items, _, known_bytes = struct.unpack('<I4I4I4', expected, HEAD_BYTES + 1)
        local item = redis.call('LINDEX', update.value_key, known_items)
        if item and item:sub(1, 8) == expected:sub(2, 9) then
          kind, from, bytes = TAIL, known_items, patch_bytes - known_bytes
        end
      end
    end
    if bytes > budget or is_large and not update.value_key then
      return parts({ OMITTED, stored:sub(1, LARGE_HEAD_BYTES), bytes, '' })
    elseif is_large then
      items = redis.call('LRANGE', update.value_key, from, -1)
    end
    budget = budget - bytes
    return part(kind) .. part(stored or '') .. part(parts(items)) .. part(parts(last_writes_of(update)))
  end

  -- Reads the conditions of a commit's updates. Those of earlier commits were about `checked` last writes.
  function conflicts.read(at, count, checked)
    local updates = {}
    for index = 1, count do
      local turn, _, entry_key, value_key, expected, _, check_count, checks_at = struct.unpack(CONDITIONS, input, at)
      updates[index] = {
        turn = turn,
        entry_key = entry_key,
        turns_key = turn ~= NO_TURN and KEYS[entry_key + 1],
        value_key = value_key > 0 and KEYS[string_count + value_key],
        queue = turn ~= NO_TURN and strings[entry_key + 1],
        expected = expected,
        check_count = check_count,
        checks_at = checks_at,
        checked = checked,
      }
      at, checked = checks_at + BOUNDS_BYTES * check_count, checked + check_count
    end
    return updates
  end

  -- Returns the outcome if another node is ahead. This one then goes to the back of all the commit's queues, unless it
  -- is in all of them already. Joining them at one moment keeps two commits from each waiting for the other.
  function conflicts.wait(updates)
    local is_turn, is_in_all, outcome = true, true, { part('w') }
    for _, update in ipairs(updates) do
      is_turn = is_turn and is_first(update)
      is_in_all = is_in_all and (not update.turns_key or place_in(update.queue))
    end
    if is_turn then
      return nil
    end
    for index, update in ipairs(updates) do
      if update.turns_key and not is_in_all then
        go_to_back(update)
      end
      outcome[index + 1] = part(is_first(update) and '0' or '1')
    end
    updates.is_in_line = true
    return table.concat(outcome)
  end

  -- Returns the outcome of a commit that lost. The node keeps its turns, or gets them, so that its next try wins.
  function conflicts.describe(updates, own_budget)
    budget = budget + own_budget
    local outcome = { part('f') }
    for index, update in ipairs(updates) do
      local is_read, description = pcall(describe, update)
      if not is_read then
        return part('x') .. part(type(description) == 'table' and description.err or description)
      end
      outcome[index + 1] = description
    end
    for _, update in ipairs(updates) do
      if update.turns_key and not update.queue then
        start_turn(update, TAKEN, node)
      end
    end
    updates.is_in_line = true
    return table.concat(outcome)
  end

  -- Ends or holds the turns of a commit that will not be tried again. Holding a turn again does not extend it.
  function conflicts.finish(updates, is_stored)
    for _, update in ipairs(updates.is_in_line and {} or updates) do
      if not (is_stored and update.turn == HOLD_TURN) then
        if update.queue then
          pass_turn(update)
        end
      elseif not update.queue or update.queue:sub(1, 1) ~= HELD then
        start_turn(update, HELD, update.queue and update.queue:sub(2) or node)
      end
    end
  end

  return conflicts
end
