local json = require "finlua.json"
local support = require "spec.support.init"

local raises = support.raises

describe("finlua.json", function()
  for _, text in ipairs {
    "9007199254740993",
    "-9223372036854775808",
    "1000000000000000",
    "0.30000000000000004",
    "1e+100",
    "null",
    "[]",
    "{}",
    "[null,[],{}]",
    '{"A":1,"a":null}',
    '"a\\u0000b"',
    '{"k\\u0000":"é😀\\n\\"\\\\"}',
  } do
    it("gives back " .. text, function()
      assert.equal(text, json.encode(json.decode(text)))
    end)
  end

  it("keeps integers, floats, NUL and null apart", function()
    local value =
      json.decode '[9007199254740993, 1.5, "a\\u0000b", null, "\\ud83d\\ude00", "\\ud800"]'
    assert.same({ 9007199254740993, 1.5, "a\0b", json.null, "😀", "\u{FFFD}" }, value)
    assert.equal("integer", math.type(value[1]))
  end)

  it("sorts keys, writes whole floats as integers, and indents", function()
    assert.equal('{"a":[5],"b":{}}', json.encode { b = {}, a = { 10 / 2 } })
    assert.equal('{\n  "a": []\n}', json.encode({ a = json.array() }, { indent = 2 }))
  end)

  it("writes long lists and large maps as it does short ones", function()
    for _, count in ipairs { 15, 16, 32, 33, 100 } do
      local list, map, items, members = {}, {}, {}, {}
      for i = 1, count do
        list[i], items[i] = { i, 'é"' }, ('[%d,"é\\""]'):format(i)
        map[("k%03d"):format(i)], members[i] = -i, ('"k%03d":%d'):format(i, -i)
      end
      local text = "[" .. table.concat(items, ",") .. "]"
      assert.equal(('{"a":%s,"b":%s}'):format(text, text), json.encode { a = list, b = list })
      assert.equal("{" .. table.concat(members, ",") .. "}", json.encode(map))
      assert.equal(4 * count + 1, support.count(json.encode(list, { indent = 1 }), "\n"))
      list[count][2], map[0] = "12345678\255", true
      raises(("value.a[%d][2] is not UTF-8"):format(count), json.encode, { a = list })
      raises("value.a is neither a list", json.encode, { a = map })
    end
  end)

  it("keeps an emptied list a list", function()
    local list = json.decode "[1]"
    list[1] = nil
    assert.equal("[]", json.encode(list))
  end)

  it("refuses text that is not one JSON value", function()
    local bad = {
      "",
      "{} x",
      "[1,]",
      "01",
      "1.",
      "-",
      "nul",
      "truex",
      "{1:2}",
      '"\255"',
      '"\n"',
      '"\\x"',
      "1e999",
      "[1 2]",
    }
    for _, text in ipairs(bad) do
      raises("not valid JSON", json.decode, text)
    end
    raises("line 3", json.decode, '{\n"a": 1,\n"b" 2}')
    raises("nested more than 10,100", json.decode, ("["):rep(10101) .. ("]"):rep(10101))
    assert.is_table(json.decode(("["):rep(10100) .. ("]"):rep(10100)))
  end)

  it("names the place of what it cannot encode", function()
    local cycle = {}
    cycle.next = cycle
    raises("value.a[2] is a function", json.encode, { a = { 1, print } })
    raises("value.next is a table that holds itself", json.encode, cycle)
    raises("is neither a list", json.encode, { 1, nil, 3 })
    raises("is neither a list", json.encode, { 1, a = 2 })
    raises("is neither a list", json.encode, { [true] = 1 })
    raises("value.n is infinite or NaN", json.encode, { n = 0 / 0 })
    raises("is not UTF-8", json.encode, "\255")
    raises('unknown option "indnt"; did you mean "indent"?', json.encode, {}, { indnt = 1 })
  end)
end)

describe("finlua.time", function()
  local time = require "finlua.time"

  it("reads and writes RFC 3339", function()
    assert.equal(1798189200, time.parse "2026-12-25T09:00:00Z")
    assert.equal(1798189200.5, time.parse "2026-12-25T10:30:00.5+01:30")
    assert.equal("2026-12-25T09:00:00Z", time.format(1798189200.9))
    raises("is not a time", time.parse, "2026-02-30T09:00:00Z")
    raises("is not a time", time.parse, "2026-12-25")
  end)
end)
