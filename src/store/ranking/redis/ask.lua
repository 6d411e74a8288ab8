-- Answers with the cursor, a count, and entries with their ranks. A player who is not there has an empty entry.
local entries, ranks = {}, {}
if ARGV[1] == 'range' then
  entries = redis.call('ZRANGE', order, ARGV[2], ARGV[3])
elseif ARGV[1] == 'ahead' then
  total = redis.call('ZLEXCOUNT', order, '-', '(' .. ARGV[2])
elseif ARGV[1] == 'players' then
  for at, id in ipairs(items_of(ARGV[2])) do
    local entry = redis.call('HGET', players, id)
    local rank = entry and redis.call('ZRANK', order, entry)
    entries[at], ranks[at] = rank and entry or '', rank or 0
  end
end
return { cursor, total, entries, ranks }
