-- Reads one page of a board.
-- In: the board, a cursor.
-- Out: the next cursor, which is 0 at the end; then fields and their values.

local page = redis.call('HSCAN', keys .. 'board:' .. take(), take(), 'COUNT', 256)
table.insert(page[2], 1, page[1])
answer(page[2])
