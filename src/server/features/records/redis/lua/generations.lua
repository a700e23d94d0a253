-- Goes before the scripts that use last writes. The key `generations` is five little-endian doubles. This is a stored
-- format.
--
--   generation   counts the generations of last writes. The current one is in `writes:0` if it is even
--   age          milliseconds that have certainly passed since the current generation began
--   keep         how long the current generation's last writes must be kept, or 0 if it has none
--   old_keep     the same for the generation before it
--   span         how far back from the start of the current generation no last write has been dropped

local GENERATIONS = '<ddddd'

-- Returns the five fields. If they are missing or damaged, they read as those of a new store.
local function decode_generations(bytes)
  if bytes and #bytes == 40 then
    return struct.unpack(GENERATIONS, bytes)
  end
  return 0, 0, 0, 0, math.huge
end
