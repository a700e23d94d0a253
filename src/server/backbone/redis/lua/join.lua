#!lua flags=allow-oom
-- Gives the node a lease, held through this link.
-- In: the format version, the number of shards, whether the node has had a link before.
-- Out: 'refused' and the store's format version and shards; or 'kept' or 'new' for the lease, and the time.

local format, shards, is_back = take(), take(), take() == '1'
local META = keys .. 'meta'
redis.call('HSETNX', META, 'format', format)
redis.call('HSETNX', META, 'shards', shards)
local stored = redis.call('HMGET', META, 'format', 'shards')
if stored[1] ~= format or stored[2] ~= shards then
  return answer({ 'refused', stored[1], stored[2] })
end

local time, exact = now()
local had_lease = redis.call('HSET', LINKS, node, link) == 0
redis.call('ZADD', LEASES, time + LEASE_MS, node)
redis.call('SUNIONSTORE', doubted_of(node), doubted_of(node), owned_by(node))
redis.call('UNLINK', owned_by(node))
if is_back then
  announce_break(node)
end
answer({ had_lease and 'kept' or 'new', exact })
