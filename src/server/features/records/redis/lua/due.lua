#!lua flags=allow-oom
-- Lists the records that are due to expire, shard by shard, until it has enough.
-- Keys: every shard's `expiry`, in the order in which to look at them.
-- In: the time; the most names to give; the time to postpone to; then the place of a key and a name, for each record
--     to postpone.
-- Out: the earliest time of a record that is not listed, or ''; then the place of its key, its name and its time, for
--     each record that is.

local time, room, later = tonumber(take()), tonumber(take()), take()
while has_input() do
  local key, name = KEYS[tonumber(take())], take()
  redis.pcall('ZADD', key, 'XX', later, name)
end

local reply, earliest = { '' }, nil
for place, key in ipairs(KEYS) do
  -- A key of another type gives an error, which reads as an empty list. The commits that need the key report it.
  local items = redis.pcall('ZRANGE', key, 0, 0, 'WITHSCORES')
  if room > 0 and items[1] and tonumber(items[2]) <= time then
    items = redis.call('ZRANGE', key, 0, math.min(room, redis.call('ZCOUNT', key, '-inf', time)), 'WITHSCORES')
  end
  for at = 1, #items, 2 do
    local expires_at = tonumber(items[at + 1])
    if room > 0 and expires_at <= time then
      reply[#reply + 1] = parts({ place, items[at], items[at + 1] })
      room = room - 1
    elseif not earliest or expires_at < tonumber(earliest) then
      earliest = items[at + 1]
    end
  end
end
reply[1] = part(earliest or '')
return table.concat(reply)
