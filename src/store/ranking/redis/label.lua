-- KEYS are the sorted set of entries, and the hash from player to entry whose empty field is the label.
-- Eviction takes one key and leaves the other, so the label counts only while they agree.
local order, players = KEYS[1], KEYS[2]
local total = redis.call('ZCARD', order)
local label = redis.call('HLEN', players) == total + 1 and redis.call('HGET', players, '') or ''
