#!lua flags=allow-oom
-- Sets and removes this node's registry entries. A field that another node holds is left alone.
-- In: whether to remove the entries that the node has not confirmed since it reconnected; then for each entry its
--     registry, its field and its value. A value starts with the node's id, or is empty to remove the entry.
-- Out: 1 if all unconfirmed entries have been removed, or 0; then the index of each entry that another node holds.

check_connection()
local removes_unconfirmed = take() == '1'
local result = { 0 }
local index = 0
while has_input() do
  local registry, field, value = take(), take(), take()
  local entry = part(registry) .. field
  local is_foreign = false
  if is_of_interests(registry) then
    set_interest(registry, field, node, value ~= '')
  else
    local current = redis.call('HGET', keys .. 'board:' .. registry, field) or ''
    is_foreign = current ~= '' and current:sub(1, #node) ~= node
    if is_foreign then
      table.insert(result, index)
    elseif value ~= current then
      change_entry(registry, field, value)
    end
  end
  if is_foreign or value == '' then
    redis.call('SREM', owned_by(node), entry)
  else
    redis.call('SADD', owned_by(node), entry)
  end
  redis.call('SREM', unconfirmed_of(node), entry)
  index = index + 1
end
if removes_unconfirmed and remove_entries(unconfirmed_of(node), node) then
  result[1] = 1
end
publish_registry_changes()
return answer(result)
