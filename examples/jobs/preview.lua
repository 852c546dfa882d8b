-- Tears down a preview environment: its database, cache, DNS records and image tags.
local cloud, finlua, http = require "finlua.cloud", require "finlua", require "finlua.http"
local pg, redis, xml = require "finlua.postgres", require "finlua.redis", require "finlua.xml"
local c, aws = finlua.config, cloud.aws { region = "us-east-1", service = "route53" }
local DELETE = "<ChangeResourceRecordSetsRequest xmlns='https://route53.amazonaws.com/doc/"
  .. "2013-04-01/'><ChangeBatch><Changes><Change><Action>DELETE</Action>%s</Change></Changes>"
  .. "</ChangeBatch></ChangeResourceRecordSetsRequest>"
local preview = { resource = "namespaces", selector = "preview" }
function preview.finalize(namespace, ctx)
  local name, domain = namespace:get_name(), namespace:get_name() .. ".preview.example.com."
  local db = pg.connect { host = c.db, port = c.db_port, user = "admin", password = c.password }
  db:query("DROP DATABASE IF EXISTS " .. db:identifier("preview_" .. name) .. " WITH (FORCE)")
  local cache = redis.connect { host = c.cache, port = c.cache_port, password = c.password }
  for key in cache:scan("preview:" .. redis.escape(name) .. ":*") do
    cache:call("UNLINK", key)
  end
  local zone = xml.decode(http.get(c.rrset, { aws = aws, query = { name = domain } }).body)
  for _, set in ipairs(zone:find("ResourceRecordSets"):all "ResourceRecordSet") do
    if set:find("Name").text == domain then
      http.post(c.rrset, { aws = aws, body = DELETE:format(xml.encode(set)) })
    end
  end
  for page in http.pages(c.repository .. "/tags/list") do
    for _, tag in ipairs(page.json().tags) do
      if tag:match "^(.*)_%x+$" == name then -- NAME_COMMIT
        http.delete(c.repository .. "/manifests/" .. http.escape(tag), { expect = { 202, 404 } })
      end
    end
  end
  return ctx:step("chat", function()
    return http.post(c.chat, { json = { text = "The preview " .. name .. " is gone" } }) and true
  end)
end
finlua.register("example.com/preview", preview)
