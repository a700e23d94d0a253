#!lua flags=allow-oom
-- Makes every position in the log of changes unknown, and raises each topic's floor to its end. The nodes' next trims
-- remove the blocks.
-- Keys: the log's hash and epochs.

local fields = redis.call('HGETALL', KEYS[1])
for index = 1, #fields, 2 do
  if tonumber(fields[index]) then
    local topic = decode_topic(fields[index + 1])
    topic.floor = topic.last
    redis.call('HSET', KEYS[1], fields[index], encode_topic(topic))
  end
end
reset_epochs(log_of(KEYS[1]))
return ''
