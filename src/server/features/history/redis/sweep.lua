#!lua flags=allow-oom
-- Drops a bounded number of expired events, from the logs of a group.
-- In: how long an empty name is remembered, and the shards.
-- Out: 1 if more is due, or 0.

local grace_ms, time = tonumber(take()), now()
while has_input() do
  if not expire(prefix_of(take()), time, grace_ms) then
    return answer({ 1 })
  end
end
return answer({ 0 })
