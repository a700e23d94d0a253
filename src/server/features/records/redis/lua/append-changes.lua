-- Goes before commit.lua. It appends the changes of the commits that are stored to the log of changes, as blocks (see
-- ../../log/block.ts). ../change-log.ts writes its input and reads its output.

-- Reads the call's part for the log, which starts at `at`. Lua makes a script's functions anew for each run, so these
-- are made only by a run that has changes to log.
local function load_change_log(at, string_count)
  local RUN, HEADER, BLOCK_BYTES = '<I4I4I4BdI4c0', '<ddddI4B', 65536
  local server, new_epoch, channel, hash_key, topic_count
  server, new_epoch, channel, hash_key, topic_count, at = struct.unpack('<I4c0I4c0I4c0I4I4', input, at)
  hash_key = KEYS[string_count + hash_key]
  local change_log, topics, log = {}, {}, log_of(hash_key)
  local last_index = 0

  local function read_topic(topic)
    local stored = redis.call('HGET', hash_key, topic.id)
    topic.state = decode_topic(stored or string.rep('\0', TOPIC_STATE_BYTES) .. topic.pattern)
    -- Blocks without a state are left over from a log that is gone, and would refuse lower numbers.
    topic.has_strays = redis.call('XLEN', topic.key) > 0 and not stored
    redis.call('LLEN', log .. 'epochs')
  end

  for index = 1, topic_count do
    local topic = { blocks = {} }
    topic.id, topic.pattern, topic.key, topic.is_durable, at = struct.unpack('<I4c0I4c0I4B', input, at)
    topic.key = KEYS[string_count + topic.key]
    local is_read, problem = pcall(read_topic, topic)
    topic.damage = not is_read and topic.key .. ': ' .. (type(problem) == 'table' and problem.err or problem)
    topics[index] = topic
  end

  -- Reads the runs of the commit that is next in the log's input. Returns its outcome if it must not be stored: a topic
  -- is damaged, or a patch builds on a copy that is no longer kept, so that the node has to send a whole value.
  local runs_at, run_count
  function change_log.check(update_count)
    local outcome
    run_count, runs_at = struct.unpack('<I4', input, at)
    at = runs_at
    for _ = 1, run_count do
      local topic, _, _, _, copy, length, content_at = struct.unpack('<I4I4I4BdI4', input, at)
      topic, at = topics[topic], content_at + length
      if topic.damage then
        outcome = part('x') .. part(topic.damage)
      elseif copy > 0 and copy <= topic.state.floor then
        outcome = outcome or part('w') .. string.rep(part('0'), update_count)
      end
    end
    return outcome
  end

  -- Takes the changes of the commit that was checked last.
  function change_log.add()
    for _ = 1, run_count do
      local topic, count, end_index, has_patch, _, bytes
      topic, count, end_index, has_patch, _, bytes, runs_at = struct.unpack(RUN, input, runs_at)
      local blocks = topics[topic].blocks
      local block = blocks[#blocks]
      if not block or block.bytes >= BLOCK_BYTES and end_index > block.end_index then
        block = { '', bytes = 0, count = 0, has_patch = 0 }
        blocks[#blocks + 1] = block
      end
      block[#block + 1], block.bytes, block.count = bytes, block.bytes + #bytes, block.count + count
      block.end_index, last_index = end_index, end_index
      if has_patch == 1 then
        block.has_patch = 1
      end
    end
  end

  local function store_blocks(topic, base, time)
    local state = topic.state
    if topic.has_strays then
      redis.call('UNLINK', topic.key)
    end
    redis.set_repl(topic.is_durable == 1 and redis.REPL_ALL or redis.REPL_NONE)
    for _, block in ipairs(topic.blocks) do
      state.last, state.total = base + block.end_index, state.total + block.count
      state.patched_at = block.has_patch == 1 and state.last or state.patched_at
      block[1] = struct.pack(HEADER, state.last, base, state.total, time, block.count, block.has_patch)
      redis.call('XADD', topic.key, string.format('%d-0', state.last), 'b', table.concat(block))
    end
    redis.set_repl(redis.REPL_ALL)
  end

  -- Stores and announces the changes. Returns as doubles the number that their indexes count from, and each topic's floor.
  function change_log.finish()
    local base, floors = 0, {}
    if last_index > 0 then
      redis.set_repl(redis.REPL_ALL)
      local epoch, time = nil, redis.call('TIME')
      epoch, base = open_log(log, server, new_epoch)
      local fields, news = { 'head', string.format('%d', base + last_index) }, { struct.pack('<d', epoch) }
      for _, topic in ipairs(topics) do
        if #topic.blocks > 0 then
          store_blocks(topic, base, time[1] * 1000 + math.floor(time[2] / 1000))
          table.insert(fields, topic.id)
          table.insert(fields, encode_topic(topic.state))
          table.insert(news, struct.pack('<dd', topic.id, topic.state.last))
        end
      end
      redis.call('HSET', hash_key, unpack(fields))
      redis.set_repl(redis.REPL_NONE)
      redis.call('SPUBLISH', channel, table.concat(news))
    end
    for index, topic in ipairs(topics) do
      floors[index] = struct.pack('<d', topic.damage and 0 or topic.state.floor)
    end
    return struct.pack('<d', base) .. table.concat(floors)
  end

  return change_log
end
