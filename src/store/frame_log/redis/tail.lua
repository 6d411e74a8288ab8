-- The clock of the node that holds the log, with the newest ARGV[1] entries, newest first.
local time = redis.call('TIME')
return { time[1], time[2], redis.call('XREVRANGE', KEYS[1], '+', '-', 'COUNT', ARGV[1]) }
