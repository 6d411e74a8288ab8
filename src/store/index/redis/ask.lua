-- Answers with the label, a count, and entries with their ranks. A player who is not there has an empty entry.
local entries, ranks = {}, {}
if ARGV[1] == 'range' then
  entries = redis.call('ZRANGE', order, ARGV[2], ARGV[3])
elseif ARGV[1] == 'ahead' then
  total = redis.call('ZLEXCOUNT', order, '-', '(' .. ARGV[2])
elseif ARGV[1] == 'players' then
  for at = 2, #ARGV do
    local entry = redis.call('HGET', players, ARGV[at])
    local rank = entry and redis.call('ZRANK', order, entry)
    entries[at - 1], ranks[at - 1] = rank and entry or '', rank or 0
  end
end
return { label, total, entries, ranks }
