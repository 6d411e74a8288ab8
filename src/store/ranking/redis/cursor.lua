-- KEYS are the sorted set of entries, and the hash from player to entry whose empty field is the cursor.
-- Eviction takes one key and leaves the other, so the cursor counts only while they agree.
local order, players = KEYS[1], KEYS[2]
local total = redis.call('ZCARD', order)
local cursor = redis.call('HLEN', players) == total + 1 and redis.call('HGET', players, '') or ''
