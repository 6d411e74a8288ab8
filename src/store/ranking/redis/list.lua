-- Splits an argument that holds a list. Each item is four bytes of length, most significant first, and then its bytes.
local function items_of(list)
  local items, count, at = {}, 0, 1
  while at <= #list do
    local a, b, c, d = string.byte(list, at, at + 3)
    local after = at + 4 + ((a * 256 + b) * 256 + c) * 256 + d
    count = count + 1
    items[count], at = string.sub(list, at + 4, after - 1), after
  end
  return items
end
