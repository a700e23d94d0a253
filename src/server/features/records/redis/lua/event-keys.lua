-- Goes before the history's prelude.lua in a commit of records, whose arguments are not those that it expects. These are
-- the prefixes of keys and of channels, which commit-events.lua sets.
local keys, channels
