#!lua flags=allow-oom
-- Renews this node's lease, announces nodes whose connection has gone, and removes the entries of one expired node.
-- Out: the time, and 1 if a lease had expired, in which case there may be more to remove.

check_connection()
note_subscriptions()
local OUTAGE_MS, CHECK_MS = 2500, 500
local time, exact = now()

-- If no node has renewed for a while, Redis itself was unreachable, so every node gets a full lease to reconnect in.
local last = tonumber(redis.call('SET', keys .. 'renewed', time, 'GET')) or 0
redis.call('ZADD', LEASES, time + LEASE_MS, node)
-- However many nodes there are, only the first renewal of each period looks at them all.
local is_first = math.floor(time / CHECK_MS) ~= math.floor(last / CHECK_MS)
local connections = is_first and redis.call('HGETALL', CONNECTIONS) or {}
for index = 1, #connections, 2 do
  local other, its_connection = connections[index], connections[index + 1]
  if time - last > OUTAGE_MS and its_connection ~= LEFT then
    redis.call('ZADD', LEASES, time + LEASE_MS, other)
  end
  -- A dead process loses its subscription long before its lease ends. Announcing that lets calls to it fail early.
  local was_connected = its_connection ~= LOST and its_connection ~= LEFT
  local is_gone = was_connected and redis.call('PUBSUB', 'SHARDNUMSUB', channels .. 'answers:' .. other)[2] == 0
  if is_gone and redis.call('SISMEMBER', UNSUBSCRIBED, other) == 0 then
    redis.call('HSET', CONNECTIONS, other, LOST)
    announce_failure(other)
  end
end

local expired = redis.call('ZRANGEBYSCORE', LEASES, '-inf', time, 'LIMIT', 0, 1)[1]
if expired then
  local its_connection = redis.call('HGET', CONNECTIONS, expired)
  redis.call('HDEL', CONNECTIONS, expired)
  redis.call('SREM', UNSUBSCRIBED, expired)
  if its_connection and its_connection ~= LOST and its_connection ~= LEFT then
    announce_failure(expired)
  end
  if remove_entries(owned_by(expired), expired) and remove_entries(unconfirmed_of(expired), expired) then
    redis.call('ZREM', LEASES, expired)
  end
  publish_registry_changes()
end
return answer({ exact, expired and 1 or 0 })
