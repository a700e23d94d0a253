-- Inserted before every script that `Bus.run` runs. ARGV is: the prefix of keys, the prefix of channels, the node's id,
-- its connection's id, the number of the request or '' if its answer needs no placeholder, and the input.

local keys, channels, node, connection, request = unpack(ARGV)

-- Makes the reply, which the script must return. The request's number is published to the node, and marks the answer's
-- place among all other messages. The answer is not, since Redis drops a subscriber that falls a few megabytes behind.
local function answer_bytes(bytes)
  if request ~= '' then
    redis.call('SPUBLISH', channels .. 'answers:' .. node, request)
  end
  return bytes
end

local function answer(list)
  return answer_bytes(parts(list))
end

-- Returns Redis's time in whole milliseconds, and also as text with three decimals.
local function now()
  local time = redis.call('TIME')
  local ms = time[1] * 1000 + time[2] / 1000
  return math.floor(ms), string.format('%.3f', ms)
end

-- Fails unless this is the node's current connection, so that commands still in flight on an older one do nothing.
local function check_connection()
  if redis.call('HGET', keys .. 'links', node) ~= connection then
    error({ err = 'MILLRACE the lease of this node is gone: it ran out, or Redis lost its data' })
  end
end
