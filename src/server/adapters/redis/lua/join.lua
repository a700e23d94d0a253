#!lua flags=allow-oom
-- Gives the node a lease, which only this connection may use.
-- In: the format version, the number of shards, the settings of partitions or '*' for any, whether the node has been
--     connected before, whether the cluster must exist; then each key whose type other scripts rely on, and that type.
-- Out: 'partitions', and their stored settings; 'refused', and the stored format version and number of shards; or whether
--     the lease is 'kept' or 'new', and the time.

local format, shards, partitions, is_reconnect, must_exist = take(), take(), take(), take() == '1', take() == '1'
local META = keys .. 'meta'

-- Scripts do not roll back, so a missing permission or a key of the wrong type could stop one half-way. Both are
-- checked here, and keep the node from joining. The table lists the commands of all scripts, indexed by a number of
-- arguments that they accept, which the permission check needs.
local COMMANDS = {
  [0] = 'TIME',
  'DEL EXISTS GET HGETALL HLEN LLEN MGET PERSIST SCAN SPOP TYPE UNLINK XLEN ZCARD ZPOPMIN',
  'APPEND HDEL HGET HMGET HSCAN LINDEX MSET RPUSH SADD SET SISMEMBER SREM SUNIONSTORE ZREM',
  'HINCRBY HSET LRANGE LTRIM XRANGE XREVRANGE XTRIM ZADD ZCOUNT ZRANGE ZRANGEBYLEX ZRANGEBYSCORE',
  'XADD',
}
local key_types = { meta = 'hash', links = 'hash', leases = 'zset', renewed = 'string', unsubscribed = 'set' }
while has_input() do
  local name = take()
  key_types[name] = take()
end

local function check_allowed(command, ...)
  if not redis.acl_check_cmd(command, ...) then
    error({ err = 'MILLRACE its user may not run ' .. command .. ' on ' .. keys .. '*' })
  end
end

local function check_type(name)
  local found = redis.call('TYPE', keys .. name).ok
  if found ~= 'none' and found ~= key_types[name] then
    local problem = 'the key ' .. keys .. name .. ' is a ' .. found .. ' of some other program'
    error({ err = 'MILLRACE ' .. problem .. ': choose another prefix' })
  end
end

for count, commands in pairs(COMMANDS) do
  for command in commands:gmatch('%u+') do
    check_allowed(command, unpack({ META, META, META, META }, 1, count))
  end
end
check_allowed('PUBSUB', 'SHARDNUMSUB')
check_allowed('SPUBLISH', channels .. 'breaks', '')

check_type('meta')
local stored = redis.call('HMGET', META, 'format', 'shards', 'partitions')
if stored[1] and partitions ~= '*' and partitions ~= (stored[3] or '') then
  return answer({ 'partitions', stored[3] or '' })
elseif stored[1] and (stored[1] ~= format or stored[2] ~= shards) then
  return answer({ 'refused', stored[1], stored[2] })
elseif must_exist and not stored[1] then
  error({ err = 'MILLRACE it holds no cluster with the prefix "' .. keys:match('^[^:]*') .. '"' })
end
for name in pairs(key_types) do
  check_type(name)
end
redis.call('HSET', META, 'format', format, 'shards', shards)
if partitions ~= '*' and partitions ~= '' then
  redis.call('HSET', META, 'partitions', partitions)
end

local time, exact = now()
local had_lease = redis.call('HSET', CONNECTIONS, node, connection) == 0
redis.call('ZADD', LEASES, time + LEASE_MS, node)
note_subscriptions()
redis.call('SUNIONSTORE', unconfirmed_of(node), unconfirmed_of(node), owned_by(node))
redis.call('UNLINK', owned_by(node))
if is_reconnect then
  announce_failure(node)
end
return answer({ had_lease and 'kept' or 'new', exact })
