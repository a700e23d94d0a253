#!lua flags=allow-oom
-- Lists a group's next names that match a pattern, in the order of their bytes.
-- Keys: names.
-- In: the range of names, a Lua pattern, and the most names to look at.
-- Out: why the names cannot be read, or ''; the last name looked at if there may be more, or ''; then the names.

local from, to, pattern, limit = take(), take(), take(), take()
local names = redis.pcall('ZRANGEBYLEX', KEYS[1], from, to, 'LIMIT', '0', limit)
local reply = { names.err and KEYS[1] .. ': ' .. names.err or '', names[tonumber(limit)] or '' }
for _, name in ipairs(names) do
  if name:match(pattern) then
    reply[#reply + 1] = name
  end
end
return answer(reply)
