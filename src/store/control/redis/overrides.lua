-- The overrides are the one entry of a stream, whose id is their revision. Every role may already read a stream.
-- With one argument: the revision, and the text if that is above the argument. With three: replaces that revision.
local entry = redis.call('XREVRANGE', KEYS[1], '+', '-', 'COUNT', 1)[1]
local revision = entry and string.match(entry[1], '%d+') or '0'
if not ARGV[2] then
  return { revision, tonumber(revision) > tonumber(ARGV[1]) and entry[2][2] }
end
if revision ~= ARGV[1] then
  return 0
end
redis.call('XADD', KEYS[1], 'MAXLEN', 1, ARGV[2] .. '-0', 'e', ARGV[3])
return 1
