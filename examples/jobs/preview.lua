-- Tears down a preview environment: its database, cache, DNS records and image tags.
--
-- A later namespace may have the same name, so nothing is deleted by its name alone. Whatever sets a
-- preview up marks each part with the namespace's id, which is its first UID:
--
--   the database     preview_ID
--   the cache        keys that begin with preview:ID:
--   the image tags   ID_COMMIT
--   the DNS records  those of NAME.preview.example.com, with a TXT record "owner=ID" among them
local cloud = require "finlua.cloud"
local finlua = require "finlua"
local http = require "finlua.http"
local json = require "finlua.json"
local log = require "finlua.log"
local postgres = require "finlua.postgres"
local redis = require "finlua.redis"
local xml = require "finlua.xml"

local config = finlua.config
local aws = cloud.aws { region = "us-east-1", service = "route53" }

local IMAGE_INDEX = "application/vnd.oci.image.index.v1+json"
local ROUTE_53 = "https://route53.amazonaws.com/doc/2013-04-01/"

local function drop_database(id)
  local db = postgres.connect {
    host = config.db,
    port = config.db_port,
    user = "admin",
    password = config.password,
  }
  local database = db:identifier("preview_" .. id)
  db:query("DROP DATABASE IF EXISTS " .. database .. " WITH (FORCE)")
end

local function clear_cache(id)
  local cache = redis.connect {
    host = config.cache,
    port = config.cache_port,
    password = config.password,
  }
  cache:delete_prefix("preview:" .. id .. ":")
end

-- The text of an element that may be missing.
local function optional_text(element, path)
  local found = element:all(path)[1]
  return found and found.text
end

-- Route 53 lists the whole zone, from the name on. The name's records end where another name begins.
local function list_records(domain)
  local records = {}
  local query = { name = domain }
  while query.name == domain do
    local page = xml.decode(http.get(config.rrset, { aws = aws, query = query }).body)
    for _, record in ipairs(page:find("ResourceRecordSets"):all "ResourceRecordSet") do
      if record:find("Name").text == domain then
        table.insert(records, record)
      end
    end
    query = {
      name = optional_text(page, "NextRecordName"),
      type = optional_text(page, "NextRecordType"),
      identifier = optional_text(page, "NextRecordIdentifier"),
    }
  end
  return records
end

local function find_owner(records)
  for _, record in ipairs(records) do
    for _, value in ipairs(record:all "ResourceRecords/ResourceRecord/Value") do
      local owner = value.text:match '^"owner=(.+)"$'
      if owner then
        return owner
      end
    end
  end
  return nil
end

-- Route 53 does all of a batch or none of it, and none if a record has changed since it was listed.
local function delete_together(records)
  local changes = {}
  for _, record in ipairs(records) do
    local action = { name = "Action", text = "DELETE" }
    table.insert(changes, { name = "Change", children = { action, record } })
  end
  local batch = { name = "ChangeBatch", children = { { name = "Changes", children = changes } } }
  local request = {
    name = "ChangeResourceRecordSetsRequest",
    attributes = { xmlns = ROUTE_53 },
    children = { batch },
  }
  http.post(config.rrset, { aws = aws, body = xml.encode(request) })
end

local function delete_records(domain, id)
  local records = list_records(domain)
  local owner = find_owner(records)
  if owner == id then
    delete_together(records)
  elseif owner then
    log.info("the records of", domain, "stay, since they belong to", owner)
  elseif #records > 0 then
    error(
      "the records of " .. domain .. " do not say whose they are; add their owner, or delete them"
    )
  end
end

local function delete_tag(tag)
  local manifests = config.repository .. "/manifests/"
  local url = manifests .. http.escape(tag)
  if http.delete(url, { expect = { 202, 400, 405 } }).status == 202 then
    return
  end

  -- Registry 2.8 deletes only by digest, which takes every tag of that image along. So there the tag
  -- is first moved to an empty index of its own.
  local index = {
    schemaVersion = 2,
    mediaType = IMAGE_INDEX,
    manifests = json.array(),
    annotations = { tag = tag },
  }
  local moved = http.put(url, { json = index, headers = { ["Content-Type"] = IMAGE_INDEX } })
  local digest = moved.headers["docker-content-digest"]
  http.delete(manifests .. http.escape(digest))
end

local function tags_on(page)
  if page.status == 404 then
    -- A registry says NAME_UNKNOWN of a repository to which nothing was ever pushed.
    if not page.body:find '"NAME_UNKNOWN"' then
      error "the 404 for the list of tags is not a registry's; is the URL right?"
    end
    return {}
  end
  local tags = page.json().tags
  if tags == nil or tags == finlua.null then
    return {}
  end
  return tags
end

local function delete_tags(id)
  for page in http.pages(config.repository .. "/tags/list", { expect = { 200, 404 } }) do
    for _, tag in ipairs(tags_on(page)) do
      if tag:match "^(.*)_%x+$" == id then
        delete_tag(tag)
      end
    end
  end
end

finlua.register("example.com/preview", {
  resource = "namespaces",
  selector = "preview",
  finalize = function(namespace, ctx)
    local name = namespace:get_name()
    drop_database(ctx.id)
    clear_cache(ctx.id)
    delete_records(name .. ".preview.example.com.", ctx.id)
    delete_tags(ctx.id)

    -- All the above is safe to repeat. The message is not, so it is a step.
    ctx:step("chat", function()
      http.post(config.chat, { json = { text = "The preview " .. name .. " is gone" } })
      return true
    end)
    return true
  end,
})
