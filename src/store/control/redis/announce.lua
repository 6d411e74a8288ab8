-- Marks the announcement ARGV[1] as alive in the index KEYS[1], and forgets those that have lapsed.
-- Its text is in KEYS[2]. Returns 0 if that is missing and must be sent as ARGV[3].
local digest, ttl_ms, text = unpack(ARGV)

if text then
  redis.call('SET', KEYS[2], text)
end
if redis.call('PEXPIRE', KEYS[2], ttl_ms) == 0 then
  return 0
end
local now = math.floor(read_clock_ms() / 1000)
redis.call('ZADD', KEYS[1], now, digest)
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now - ttl_ms / 1000)
redis.call('PEXPIRE', KEYS[1], ttl_ms)
return 1
