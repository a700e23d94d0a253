#!lua flags=allow-oom
-- Ends the node's lease cleanly, so that no other node reports a gap. Its registry entries are removed after a delay.
-- In: that delay, in milliseconds.

check_connection()
redis.call('HSET', CONNECTIONS, node, LEFT)
redis.call('ZADD', LEASES, now() + tonumber(take()), node)
redis.call('SPUBLISH', channels .. 'departures', node)
return answer({})
