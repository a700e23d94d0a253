-- Goes before every script that uses the log of changes, after the history's epochs.lua. ../change-log.ts lists the keys.
--
-- A topic's state is a field of the hash `log`: seven little-endian doubles, and then its selector. This is a stored
-- format.
--
--   last, total, floor   see `TopicState` in ../../log/change-log.ts
--   patched_at           where the last block with a patch ends
--   removable            the blocks up to this number may be removed
--   held, held_until     those up to `held` may once the floor has reached `held_until`

local TOPIC_STATE = '<ddddddd'
local TOPIC_STATE_BYTES = 56

-- The prefix of a log's keys, from the key of its hash.
local function log_of(hash_key)
  return hash_key:sub(1, -4)
end

local function decode_topic(bytes)
  local topic = { pattern = bytes:sub(TOPIC_STATE_BYTES + 1) }
  topic.last, topic.total, topic.floor, topic.patched_at, topic.removable, topic.held, topic.held_until =
    struct.unpack(TOPIC_STATE, bytes)
  return topic
end

local function encode_topic(t)
  return struct.pack(TOPIC_STATE, t.last, t.total, t.floor, t.patched_at, t.removable, t.held, t.held_until) .. t.pattern
end
