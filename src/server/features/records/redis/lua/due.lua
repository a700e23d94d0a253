#!lua flags=allow-oom
-- Lists a shard's records that are due to expire.
-- Keys: the shard's `expiry`.
-- In: the time; the most names to give; the time to postpone to; then the names to postpone.
-- Out: the earliest time of a record that is not listed, or ''; then the name and time of each that is.

local time, most, later = take(), tonumber(take()), take()
while has_input() do
  redis.pcall('ZADD', KEYS[1], 'XX', later, take())
end

local due = redis.pcall('ZCOUNT', KEYS[1], '-inf', time)
if type(due) == 'table' then
  -- The key has another type, which the commits that need it report.
  return part('')
end
local count = math.min(due, most)
local items = redis.call('ZRANGE', KEYS[1], 0, count, 'WITHSCORES')
local next_time = items[2 * count + 2] or ''
items[2 * count + 1], items[2 * count + 2] = nil, nil
return part(next_time) .. parts(items)
