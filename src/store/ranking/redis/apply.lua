-- The list in ARGV[4] has each player once, followed by the new entry, or by '' for none.
local expected, next_cursor, ttl_ms = ARGV[1], ARGV[2], ARGV[3]
if cursor ~= expected then
  return cursor
end
if expected == '' or next_cursor == '' then
  redis.call('UNLINK', order, players)
end
if next_cursor == '' then
  return ''
end
local changes = items_of(ARGV[4])
-- The first write, so that a Redis without memory refuses all or nothing.
redis.call('HSET', players, '', next_cursor)
-- Each slice has 500 players, because `unpack` and some services take only a few thousand arguments.
for first = 1, #changes, 1000 do
  local ids, gone, old, scored, fields = {}, {}, {}, {}, {}
  for at = first, math.min(first + 998, #changes), 2 do
    local id, entry = changes[at], changes[at + 1]
    ids[#ids + 1] = id
    if entry == '' then
      gone[#gone + 1] = id
    else
      local n = #fields
      scored[n + 1], scored[n + 2], fields[n + 1], fields[n + 2] = '0', entry, id, entry
    end
  end
  for _, entry in ipairs(redis.call('HMGET', players, unpack(ids))) do
    old[#old + 1] = entry or nil
  end
  if #old > 0 then redis.call('ZREM', order, unpack(old)) end
  if #gone > 0 then redis.call('HDEL', players, unpack(gone)) end
  if #fields > 0 then
    redis.call('ZADD', order, unpack(scored))
    redis.call('HSET', players, unpack(fields))
  end
end
redis.call('PEXPIRE', order, ttl_ms)
redis.call('PEXPIRE', players, ttl_ms)
return next_cursor
