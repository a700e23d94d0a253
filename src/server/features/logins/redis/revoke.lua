#!lua flags=allow-oom
-- Adds a revocation to the log that every node reads, and notifies the nodes.
-- In: its type, the user, and how long the log keeps it.

check_connection()
local kind, user, keep_ms = take(), take(), tonumber(take())
local oldest = string.format('%d', now() - keep_ms)
redis.call('XADD', keys .. 'revocations', 'MINID', oldest, '*', 'node', node, 'type', kind, 'user', user)
redis.call('SPUBLISH', channels .. 'revocations', '')
return answer({})
