-- Each process's last report, by its name, with the time in front. With only the first argument, it reads them.
local keep_ms, name, text = tonumber(ARGV[1]), ARGV[2], ARGV[3]
local now_ms = read_clock_ms()
if name then
  redis.call('HSET', KEYS[1], name, string.format('%d %s', now_ms, text))
  redis.call('PEXPIRE', KEYS[1], keep_ms)
  -- Now and then, so that a large fleet does not read itself all the time.
  if now_ms % 100 ~= 0 then
    return {}
  end
end
local all, reports = redis.call('HGETALL', KEYS[1]), {}
for at = 1, #all, 2 do
  local heard_ms, report = string.match(all[at + 1], '^(%d+) (.*)')
  if heard_ms and now_ms - heard_ms < keep_ms then
    reports[#reports + 1] = { math.max(0, now_ms - heard_ms), report }
  else
    redis.call('HDEL', KEYS[1], all[at])
  end
end
return name and {} or reports
