-- Goes before a script that sends each node what it is interested in. The hash of interests (see ../interests.ts) has:
--
--   an interest           the ids of the nodes that have it, one after another. An interest is a name, the start of
--                         names up to a slash, or '' for all names
--   a first segment, '*'  how many interests there are in only some of the names with that first segment

-- Returns nothing if no node is interested in anything. The node `except` gets nothing.
local function open_outbox(key, channels, except)
  if redis.call('EXISTS', key) == 0 then
    return nil
  end
  -- Lua cannot unpack more than about 8,000 values.
  local NODE_ID_BYTES, MAX_FIELDS = 12, 2000
  local outbox, names, items, count = {}, {}, {}, 0
  -- The interests to look up, and for each but '' the next wider one.
  local fields, wider = { '' }, { [''] = false }

  -- Whether every node that wants some name with this first segment wants them all.
  function outbox.is_uniform(segment)
    return not redis.call('HGET', key, segment .. '*')
  end

  -- `name` may also be the start of names up to a slash, if `bytes` are about several of them.
  function outbox.add(name, bytes)
    count = count + 1
    names[count], items[count] = name, bytes
    while wider[name] == nil do
      local start = name:match('^(.*/).') or ''
      fields[#fields + 1], wider[name] = name, start
      name = start
    end
  end

  -- Sends each node one message, which is `header` and then its items in their order.
  function outbox.publish(header)
    local holders = {}
    for first = 1, #fields, MAX_FIELDS do
      local found = redis.call('HMGET', key, unpack(fields, first, math.min(#fields, first + MAX_FIELDS - 1)))
      for index = 1, #found do
        holders[fields[first + index - 1]] = found[index] or nil
      end
    end

    -- By node, its message so far. By a list of ids, the messages of those nodes, each once.
    local messages, targets = {}, {}
    for index = 1, count do
      local ids, interest = '', names[index]
      while interest do
        ids, interest = holders[interest] and ids .. holders[interest] or ids, wider[interest]
      end
      if not targets[ids] then
        local list, is_listed = {}, { [except or ''] = true }
        for at = 1, #ids, NODE_ID_BYTES do
          local id = ids:sub(at, at + NODE_ID_BYTES - 1)
          if not is_listed[id] then
            messages[id] = messages[id] or { header }
            list[#list + 1], is_listed[id] = messages[id], true
          end
        end
        targets[ids] = list
      end
      local list, item = targets[ids], items[index]
      for place = 1, #list do
        local message = list[place]
        message[#message + 1] = item
      end
    end
    for id, message in pairs(messages) do
      redis.call('SPUBLISH', channels .. id, #message == 1 and message[1] or table.concat(message))
    end
  end

  return outbox
end
