-- finlua.xml, http.pages, and connections offline.
local support = require "spec.support.init"
local xml = require "finlua.xml"

local contains, raises = support.contains, support.raises

describe("finlua.xml", function()
  it("reads names, attributes, text and paths, whatever the namespace", function()
    local root =
      xml.decode [=[<?xml version="1.0"?><s:R xmlns:s="u" xmlns="v" a="&lt;1"><!-- <C/> -->
<C><Key>a&amp;&#233;<![CDATA[<Key>]]></Key></C><C><s:Key/><Other><Key>no</Key></Other></C></s:R>]=]
    assert.same({ "R", "<1", 2 }, { root.name, root.attributes.a, #root.children })
    local keys = root:all "C/Key"
    assert.same({ 2, "a&é<Key>", "" }, { #keys, keys[1].text, keys[2].text })
    assert.same({ {}, {}, {} }, { keys[1].children, keys[1].attributes, root:all "Key" })
    raises("the XML element R has no C/Name", root.find, root, "C/Name")
    for _, path in ipairs { "C//Key", "./C", "C/ Key", "C/@a" } do
      raises("is not a path", root.all, root, path)
    end
    assert.equal("é", xml.decode('<?xml version="1.0" encoding="ISO-8859-1"?><a>\xE9</a>').text)
  end)

  it("keeps any name as text, there and back", function()
    local text = "</a>]]>&amp;\"'\r\n\té"
    local root = xml.decode(('<a b="%s"><c>%s</c></a>'):format(xml.escape(text), xml.escape(text)))
    root = xml.decode(xml.encode(root))
    assert.same({ text, text }, { root.attributes.b, root:find("c").text })
    raises("XML cannot hold this text", xml.escape, "a\1")
    raises("cannot be a name", xml.encode, { name = "a><b" })
  end)

  it("writes attributes in order, and refuses what is no tree of elements", function()
    local attributes, written = {}, ""
    for letter in ("abcdefghij"):gmatch "." do
      attributes[letter], written = "<", written .. (' %s="&#60;"'):format(letter)
    end
    local leaf = { name = "x:é-1", text = " " }
    assert.equal(
      "<a" .. written .. "><x:é-1> </x:é-1></a>",
      xml.encode { name = "a", attributes = attributes, text = "\n ", children = { leaf } }
    )
    raises("cannot be a name", xml.encode, { name = "a", attributes = { ["b\0c"] = "" } })
    raises("a name must be a string", xml.encode, { name = "a", attributes = { "b" } })
    raises("the text must be a string, not number", xml.encode, { name = "a", text = 1 })
    raises("item 1 is nil", xml.encode, { name = "a", children = { [2] = leaf } })
    raises("XML cannot hold this text", xml.escape, "\u{FFFE}")
    assert.equal("\u{FFFD}\u{10000}", xml.escape "\u{FFFD}\u{10000}")
    local doubling = { name = "a", text = ("x"):rep(1000) }
    for _ = 1, 40 do
      doubling = { name = "a", children = { doubling, doubling } }
    end
    raises("past the limit of 64 MiB", xml.encode, doubling)
    leaf.children = { leaf }
    raises("holds itself", xml.encode, leaf)
  end)

  it("refuses entities, damage and what is past its limits", function()
    raises("a DOCTYPE is not allowed", xml.decode, '<!DOCTYPE a [<!ENTITY e SYSTEM "e">]><a>&e;</a>')
    raises("line 2: no element found", xml.decode, "<a>\n<b/>")
    raises("line 1: no element found", xml.decode, "")
    assert.equal("a", xml.decode(("<a>"):rep(128) .. ("</a>"):rep(128)).name)
    raises("more than 128 deep", xml.decode, ("<a>"):rep(128) .. "<a/>" .. ("</a>"):rep(128))
    raises("limit of 64 MiB", xml.decode, (" "):rep(65 * 1024 * 1024))
  end)
end)

local function attempt(body, replies)
  local t = support.harness(support.register("a", "", body .. " return true"))
  for _, reply in ipairs(replies) do
    t:reply(reply)
  end
  local obj = t:create(support.configmap "a")
  t:delete(obj)
  return t, (t:outcome(obj) or {}).message, obj
end

describe("http.pages, while its loop deletes,", function()
  after_each(support.cleanup)

  -- Five items, two on a page. Gives what is left of them, and the methods of the requests.
  local function sweep(link, options)
    local body = 'for page in http.pages("http://a.test/items", { %s }) do '
      .. 'for _, item in ipairs(page.json()) do http.delete("http://a.test/" .. item) end end return true'
    local t = support.harness(support.register("a", "", body:format(options or "")))
    local items, methods = { "a", "b", "c", "d", "e" }, ""
    t:reply {
      handler = function(request)
        local rest, after = require("finlua.json").array(), request.url:match "after=(%a)" or ""
        local number = tonumber(request.url:match "page[=/](%d)") or 1
        methods = methods .. request.method:sub(1, 1)
        for _, item in ipairs(items) do
          rest[#rest + 1] = item > after and "/" .. item ~= request.path and item or nil
        end
        if request.method == "DELETE" then
          items = rest
          return 204
        end
        local page = table.move(rest, 2 * number - 1, 2 * number, 1, require("finlua.json").array())
        local target = link
          and rest[2 * number + 1]
          and link:format(link:find "after" and page[2] or number + 1)
        return { json = page, headers = { Link = target and "<" .. target .. ">; rel=next" or nil } }
      end,
    }
    local map = t:create(support.configmap "a")
    t:delete(map)
    t:assert_released(map)
    return { table.concat(items), methods }
  end

  it("misses nothing on numbered pages", function()
    assert.same({ "", "GGGDDDDD" }, sweep "/items?page=%d")
    assert.same({ "", "GGGDDDDD" }, sweep "/items/page/%d")
    local next =
      "next = function(page) n = (n or 1) + 1 return #page.json() == 2 and { page = n } or nil end"
    assert.same({ "", "GGGDDDDD" }, sweep(nil, next))
  end)

  it("reads one page at a time where they go by a cursor", function()
    assert.same({ "", "GDDGDDGD" }, sweep "/items?after=%s")
  end)
end)

describe("http.pages", function()
  after_each(support.cleanup)

  local WALK =
    'for _ in http.pages("https://a.test/v2/list", { query = { n = 1 }, bearer = "token", %s }) do end'

  local function walk(links, options)
    local replies = { { body = "last" } }
    for i, link in ipairs(links) do
      replies[i + 1] = type(link) == "table" and link
        or { headers = { Link = link }, body = "page" .. i, times = 1 }
    end
    local t, message = attempt(WALK:format(options or ""), replies)
    local paths = {}
    for i, request in ipairs(t.requests) do
      paths[i] = request.path
    end
    return table.concat(paths, " "), message
  end

  it("follows the next link in each of its forms", function()
    assert.same({ "/v2/list?n=1 /a?x=1,2 /a?p=3 /b/c /b/d", "" }, {
      walk {
        '</first>; title="a, <x>; rel=next"; rel=prev, </a?x=1,2>; rel="next"',
        "<?p=3>; REL=Next",
        '<https://A.test:443/b/c>; rel="last next"',
        "<d>;rel=next",
        '</z>; rel="nextdoor"',
      },
    })
  end)

  it("resolves a link against the URL that answered, and keeps credentials at home", function()
    local function moved(to)
      return { status = 307, headers = { Location = to }, times = 1 }
    end
    assert.same(
      { "/v2/list?n=1 /v3/all /v3/all?p=2 /v3/more", "" },
      { walk { moved "/v3/all", "<?p=2>; rel=next", "<more>; rel=next" } }
    )
    local paths, message = walk { moved "https://b.test/all", "</more>; rel=next" }
    assert.equal("/v2/list?n=1 /all", paths)
    contains(message, "another origin: https://b.test/more")
  end)

  it("does not end a list at a linked page that is missing, whatever the first may be", function()
    local missing = { status = 404, times = 1 }
    assert.same({ "/v2/list?n=1", "" }, { walk({ missing }, "expect = { 200, 404 }") })
    contains(select(2, walk({ "</a>; rel=next", missing }, "expect = { 200, 404 }")), "status 404")
  end)

  it("takes the next query from a function", function()
    local options =
      'next = function(page) return page.body ~= "last" and { after = page.body } or nil end'
    assert.same(
      { "/v2/list?n=1 /v2/list?after=page1&n=1", "" },
      { walk({ "</a>; rel=next" }, options) }
    )
  end)

  it("raises on a page that fails, repeats or is elsewhere", function()
    contains(select(2, walk { "</a>; rel=next", { status = 500, times = 1 } }), "status 500")
    contains(select(2, walk { "</a>; rel=next", "</a>; rel=next" }), "a page came twice")
    contains(
      select(
        2,
        walk({}, "next = function() finlua.n = (finlua.n or 1) + 1 return { n = finlua.n } end")
      ),
      "a page came twice"
    )
    for _, link in ipairs {
      "http://a.test/",
      "//b.test/",
      "https://a.test@b.test/",
      "https://a.test:8443/",
    } do
      local paths, message = walk { ("<%s>; rel=next"):format(link) }
      assert.equal("/v2/list?n=1", paths)
      contains(message, "another origin")
    end
  end)
end)

describe("offline, a call on a connection", function()
  after_each(support.cleanup)

  local CALLS = [[
    local db = require("finlua.postgres").connect { host = "db", user = "u", password = "hunter  22" }
    local cache = require("finlua.redis").connect { host = "cache" }
    for _, row in ipairs(db:query("SELECT name FROM t WHERE owner = $1", obj:get_name())) do
      cache:call("INCR", row.name)
    end
    local _, err = pcall(db.query, db, "ALTER ROLE u PASSWORD 'hunter  22'")
    log.info("code", err.code, require("finlua.cloud").gcp_token())]]

  it("is answered by a test's replies, and by none that are for HTTP", function()
    local t, message = attempt(CALLS, {
      { call = "SELECT name *", json = { { name = "x" } } },
      { call = "INCR x", json = 1 },
      { call = "ALTER *", error = "denied", code = "42501" },
      { json = { "for HTTP" } },
    })
    assert.same({ "", 3 }, { message, #t.requests })
    assert.same({ "postgres://db:5432", { "a" } }, { t.requests[1].callee, t.requests[1].json })
    raises("unexpected request: postgres://db:5432 SELECT name", attempt, CALLS, { { url = "*" } })
  end)

  it("may take as long as its attempt if it is a query, unless it has a timeout", function()
    for option, outcome in pairs { [""] = "released", ["timeout = 30"] = "failed" } do
      local body =
        'require("finlua.postgres").connect({ host = "db", user = "u", %s }):query "DROP DATABASE a"'
      local t, _, obj = attempt(body:format(option), { { call = "DROP *", delay = 40 } })
      t:advance(40)
      assert.equal(outcome == "released", t:get(obj) == nil)
    end
  end)

  it("raises on a COMMIT after a statement that has failed", function()
    local _, message = attempt(
      [[local db = require("finlua.postgres").connect { host = "db", user = "u" }
      db:query "BEGIN" pcall(db.query, db, "DELETE FROM t") db:query "/* c */ COMMIT"]],
      { { call = "*" }, { call = "DELETE *", error = "denied", code = "42501" } }
    )
    contains(message, "the transaction was rolled back")
  end)

  it("is shown by try, answered from its file, and judged by --crash", function()
    local file = support.file(
      "r.yaml",
      "- { call: SELECT *, json: [{ name: x }], times: 9 }\n- { call: ALTER *, error: denied, code: '42501' }\n- 200"
    )
    local result = support.succeeds(CALLS, "--reply", file, "--crash", "--attempts=5")
    contains(
      result.stderr,
      "postgres://db:5432 SELECT name FROM t WHERE owner = $1 [$1 = thing] -> ok"
    )
    contains(result.stderr, "code 42501 offline-credential")
    support.lacks(result.stderr .. result.stdout, "hunter")
    local repeated = {}
    for _, row in ipairs(require("finlua.json").decode(result.stdout).crashes.repeated) do
      repeated[row.request] = row.idempotent
    end
    assert.is_false(repeated["redis://cache:6379 INCR x"])
    contains(
      support.attempt(CALLS, "--reply=200", "--allow-host=cache").message,
      "not among the allowed hosts"
    )
    contains(
      support.attempt(CALLS, "--reply", support.file("r.yaml", "{ call: a, status: 200 }")).stderr,
      "status does not go with call"
    )
  end)
end)
