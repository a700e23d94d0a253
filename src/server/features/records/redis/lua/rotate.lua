#!lua flags=allow-oom
-- Notes how old the current generation of last writes is. Once that is as long as any node that has written
-- wants them kept, it drops the generation before, and begins a new one.
-- Keys: generations, writes:0 and writes:1.
-- In: a generation, and how long it has certainly lasted.
-- Out, as doubles: the generation, age and span.

-- Unlike GET, MGET reads a key of another type as missing.
local generation, age, keep, old_keep, span = decode_generations(redis.call('MGET', KEYS[1])[1])
local seen_generation, seen_age = tonumber(take()), tonumber(take())
local longest = math.max(keep, old_keep)

if longest > 0 and seen_generation == generation and seen_age > age then
  age = seen_age
  if age >= longest then
    span = old_keep > 0 and age or span + age
    generation, age, keep, old_keep = generation + 1, 0, 0, keep
    redis.call('UNLINK', KEYS[2 + generation % 2])
  end
  redis.call('SET', KEYS[1], struct.pack(GENERATIONS, generation, age, keep, old_keep, span))
end
return struct.pack('<ddd', generation, age, span)
