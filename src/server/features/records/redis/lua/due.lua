#!lua flags=allow-oom
-- Lists records that are due to expire. In a backlog each node takes them from a place of its own, so that nodes seldom
-- try to delete the same.
-- Keys: expiry.
-- In: the time; the most names to give; the node's place, from 0 to 1; the time to postpone to; then the names to postpone.
-- Out: the earliest time of a record that is not listed, or ''; then the name and time of each that is.

local MAX_LISTINGS_AHEAD = 32

local time, most, place, later = take(), tonumber(take()), tonumber(take()), take()
while has_input() do
  redis.pcall('ZADD', KEYS[1], 'XX', later, take())
end

local due = redis.pcall('ZCOUNT', KEYS[1], '-inf', time)
if type(due) == 'table' then
  -- The key has another type, which the commits that need it report.
  return part('')
end
local count = math.min(due, most)
local first = math.floor(place * math.min(due - count, MAX_LISTINGS_AHEAD * most))
local unlisted = first > 0 and 0 or count
local next_time = redis.call('ZRANGE', KEYS[1], unlisted, unlisted, 'WITHSCORES')[2] or ''
return part(next_time) .. parts(count > 0 and redis.call('ZRANGE', KEYS[1], first, first + count - 1, 'WITHSCORES') or {})
