-- Goes before the scripts of leases and registries.

local LEASES = keys .. 'leases' -- node -> the end of its lease, in milliseconds
local CONNECTIONS = keys .. 'links' -- node -> the id of the one connection that may act for it, or LOST, or LEFT
local UNSUBSCRIBED = keys .. 'unsubscribed' -- the nodes to which a full Redis has refused every subscription
local LOST, LEFT = 'lost', 'left'
local LEASE_MS = 7000

-- Other nodes take a node without subscriptions for dead, unless this says that it is known to have none.
local function note_subscriptions()
  redis.call(request == '' and 'SADD' or 'SREM', UNSUBSCRIBED, node)
end

-- Tells all nodes that messages to or from the node `other` may be lost.
local function announce_failure(other)
  redis.call('SPUBLISH', channels .. 'breaks', other)
end

-- The key of the set of a node's registry entries.
local function owned_by(owner)
  return keys .. 'owned:' .. owner
end

-- The key of the set of entries that a node held before it reconnected, and has not written again since.
local function unconfirmed_of(owner)
  return keys .. 'doubted:' .. owner
end

-- Changes are collected, and published as one message for each registry.
local registry_changes = {}

local function change_entry(registry, field, value)
  if value == '' then
    redis.call('HDEL', keys .. 'board:' .. registry, field)
  else
    redis.call('HSET', keys .. 'board:' .. registry, field, value)
  end
  registry_changes[registry] = registry_changes[registry] or {}
  table.insert(registry_changes[registry], part(field) .. part(value))
end

local function publish_registry_changes()
  for registry, changes in pairs(registry_changes) do
    redis.call('SPUBLISH', channels .. 'board:' .. registry, table.concat(changes))
  end
end

-- A registry with such a name is a hash of interests, whose fields the nodes share. See outbox.lua.
local function is_of_interests(registry)
  return registry:sub(1, 9) == 'interest:'
end

local function set_interest(registry, interest, owner, is_wanted)
  local key = keys .. registry
  local before = redis.call('HGET', key, interest) or ''
  local at = before:find(owner, 1, true)
  while at and at % #owner ~= 1 do
    at = before:find(owner, at + 1, true)
  end
  if is_wanted == (at ~= nil) then
    return
  end
  local ids = is_wanted and before .. owner or before:sub(1, at - 1) .. before:sub(at + #owner)
  if ids == '' then
    redis.call('HDEL', key, interest)
  else
    redis.call('HSET', key, interest, ids)
  end
  local segment = interest:match('^[^/]*')
  if (ids == '' or before == '') and interest ~= '' and interest ~= segment .. '/' then
    if redis.call('HINCRBY', key, segment .. '*', ids == '' and -1 or 1) <= 0 then
      redis.call('HDEL', key, segment .. '*')
    end
  end
end

-- Removes up to 2000 of the registry entries that `set` lists. Returns whether none is left.
local function remove_entries(set, owner)
  for _, entry in ipairs(redis.call('SPOP', set, 2000)) do
    local registry, after = struct.unpack('<I4c0', entry)
    local field = entry:sub(after)
    if is_of_interests(registry) then
      set_interest(registry, field, owner, false)
    elseif (redis.call('HGET', keys .. 'board:' .. registry, field) or ''):sub(1, #owner) == owner then
      change_entry(registry, field, '')
    end
  end
  return redis.call('EXISTS', set) == 0
end
