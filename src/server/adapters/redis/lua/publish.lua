#!lua flags=allow-oom
-- Publishes a message in a Redis Cluster, unless this primary has no subscriber for it. A plain SPUBLISH also runs on a
-- primary that has become a replica, and reaches the subscribers of replicas without counting them.
-- In: the channel and the message, as two arguments.
-- Out: the number of subscribers, which is 0 only if nobody gets the message.

local count = redis.call('PUBSUB', 'SHARDNUMSUB', ARGV[1])[2]
if count > 0 then
  redis.call('SPUBLISH', ARGV[1], ARGV[2])
end
return parts({ count })
