-- Secrets stay out of messages however they are spelled, and what we write ourselves stays readable.
local support = require "spec.support.init"

local configmap, contains, lacks = support.configmap, support.contains, support.lacks

-- The outcome's message and the whole log, after one attempt with these secrets and this reply.
local function said(secrets, body, reply, key)
  local t = support.harness(support.register(key or "a", "", body), { secrets = secrets })
  t:reply(reply or 204)
  local obj = t:create(configmap "a")
  t:delete(obj)
  local lines = {}
  for i, line in ipairs(t.logs) do
    lines[i] = line.message
  end
  return t:outcome(obj).message, table.concat(lines, "\n")
end

describe("masking", function()
  after_each(support.cleanup)

  local SECRET = "hunter2&Sup3r/é 😀  x"
  for how, echo in pairs {
    ["as it is, with its two spaces"] = SECRET,
    ["as Go writes JSON"] = [[hunter2\u0026Sup3r/é 😀  x]],
    ["as PHP writes JSON"] = [[hunter2&Sup3r\/\u00e9 \ud83d\ude00  x]],
    ["with every letter escaped"] = [[\u0068\u0075nter2&Sup3r/\u00E9 😀  x]],
    ["in JSON inside JSON"] = [[hunter2\\u0026Sup3r\\\/é 😀  x]],
    ["as a form"] = "hunter2%26Sup3r%2F%C3%A9+%F0%9F%98%80++x",
    ["as a path, in lower case"] = "hunter2&Sup3r/%c3%a9%20%f0%9f%98%80%20%20x",
    ["in a URL inside a URL"] = "hunter2%2526Sup3r%252Fé%2B😀%2B%2Bx",
    ["in a URL inside JSON"] = [[hunter2\u0026Sup3r\/%C3%A9%20😀%20%20x]],
    ["in base64 inside a URL"] = "aHVudGVyMiZTdXAzci%2FDqSDwn5iAICB4",
  } do
    it("finds a secret that a server echoes " .. how, function()
      local reply = { status = 401, body = "bad password <" .. echo .. ">" }
      local message, log = said({ s = SECRET }, 'http.get "http://a.test/"', reply)
      contains(message, "bad password <[secret]>")
      contains(log, "bad password <[secret]>")
    end)
  end

  it("finds a secret that is cut off, even inside an escape", function()
    for pad = 180, 199 do
      local reply = { status = 401, body = ("-"):rep(pad) .. [[hunter2\u0026Sup3r]] }
      lacks(said({ s = "hunter2&Sup3r" }, 'http.get "http://a.test/"', reply), "hun")
    end
    contains(said({ s = "hunter2&Sup3r" }, [[error "it was hunter2\\u00..."]]), "it was [secret]...")
  end)

  it("hides a URL that is a secret, although it is shown without its user and query", function()
    local url = "https://bot:pw@hooks.test/services/T0KEN?a=b"
    local message, log = said({ url = url }, "http.post(finlua.config.url)", 500)
    contains(message, "POST [secret]: status 500")
    lacks(log, "T0KEN")
  end)

  it("leaves the keys, paths and names that we write readable", function()
    local body = [[
      local pod = { containers = { { name = "c" } } }
      print("preview", ctx.key)
      kube.run_job(obj, { metadata = { generateName = "preview-db-" }, spec = { template = { spec = pod } } })]]
    local message, log = said({ user = "preview" }, body, nil, "preview")
    assert.matches("^Job default/preview%-db%-%x+ has not finished", message)
    contains(log, "[secret] example.com/preview")
    contains(said({ folder = "finlua-", file = "s.lua" }, 'error "s"'), "s.lua:1: s")
  end)

  it("hides a long secret even in a name", function()
    local body = 'kube.resource("cm"):namespace("default"):patch(finlua.config.token, {})'
    lacks(said({ token = "0123456789abcdef" }, body), "0123")
  end)
end)
