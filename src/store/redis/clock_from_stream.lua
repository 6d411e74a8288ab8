-- The server's clock, from the id that it gives to a new entry of a stream. The last key is for that stream.
-- The stream is deleted at once, or its ids would not follow a clock that is set back.
local function read_clock_ms()
  local id = redis.call('XADD', KEYS[#KEYS], '*', 'e', '')
  redis.call('PEXPIRE', KEYS[#KEYS], 0)
  return tonumber(string.match(id, '%d+'))
end
