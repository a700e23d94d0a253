#!lua flags=allow-oom
-- Raises a topic's floor, and removes some of the blocks that are no longer needed. ../../local/change-log.ts has the same
-- rule for a single node: keep the two in step.
-- Keys: the log's hash, and the topic's stream.
-- In: the topic's id, the epoch in which the floor was worked out, and the floor.
-- Out: 1 if more is to be removed, or 0.

local MAX_REMOVALS = 5000
local id, epoch, floor = take(), take(), tonumber(take())
local stored = redis.call('HMGET', KEYS[1], 'epoch', id)
if stored[1] ~= epoch or not stored[2] then
  return part('0')
end

local topic = decode_topic(stored[2])
topic.floor = math.max(topic.floor, floor)
if topic.patched_at <= topic.floor then
  topic.removable = topic.floor
elseif topic.held_until <= topic.floor then
  topic.removable = math.max(topic.removable, topic.held)
  topic.held, topic.held_until = topic.floor, topic.patched_at
end
redis.call('HSET', KEYS[1], id, encode_topic(topic))

local first_kept = string.format('%d', topic.removable + 1)
if redis.call('XTRIM', KEYS[2], 'MINID', '~', first_kept, 'LIMIT', MAX_REMOVALS) > MAX_REMOVALS / 2 then
  return part('1')
end
redis.call('XTRIM', KEYS[2], 'MINID', first_kept)
return part('0')
