-- Empties and deletes the object's bucket, which must point back at it by its name or a tag.

local finlua = require "finlua"
local log = require "finlua.log"
local ready = require "finlua.internal.ready"
local s3 = require "finlua.internal.s3"

---@class finlua.S3BucketOptions: finlua.S3Options
---@field bucket string|fun(obj: finlua.Object): string? A name with {uid}, {name} or {namespace}; or a function, whose nil keeps the bucket.
---@field owner_tag? string The tag that holds the object's UID, unless the name does; "finlua/owner-uid".

local s3_bucket = { RULES = s3.rules { bucket = "any", owner_tag = "text" } }

local BATCHES = 10 -- in one attempt, of up to 1,000 objects each

---A name that no bucket can have would pass for one that is gone.
---@param name any
---@return string
local function check_name(name)
  if
    type(name) ~= "string"
    or #name < 3
    or #name > 63
    or not name:find "^[%l%d][%l%d.-]*[%l%d]$"
  then
    ready.raise("%q cannot be a bucket's name: 3 to 63 of a-z 0-9 . -", tostring(name))
  end
  return name
end

---A 404 from anything else, such as a proxy, must not pass for a bucket that is gone.
---@param response finlua.Response
---@param harmless string? Another error code that is fine.
---@return boolean
local function is_gone(response, harmless)
  local code = response.status >= 400 and (s3.text(response.body, "Code") or "no error code")
  if code and code ~= "NoSuchBucket" and code ~= harmless then
    ready.raise("S3 answered %d: %s", response.status, code)
  end
  return code == "NoSuchBucket"
end

---@param send finlua.S3
---@param tag string
---@return string? uid "" for a bucket without the tag, and nil for none.
local function owner_of(send, tag)
  local response = send("GET", "?tagging", { expect = { 200, 404 } })
  if is_gone(response, "NoSuchTagSet") then
    return nil
  end
  for _, element in ipairs(s3.elements(response.body, "Tag")) do
    if s3.text(element, "Key") == tag then
      return s3.text(element, "Value") or ""
    end
  end
  return ""
end

---Deletes one page of versions, and says whether there were any. Their text stays XML throughout.
---@param send finlua.S3
---@return boolean
local function delete_some(send)
  local page, objects = send("GET", "?versions", { expect = { 200, 404 } }), {}
  if is_gone(page) then
    return false
  end
  for _, kind in ipairs { "Version", "DeleteMarker" } do
    for _, element in ipairs(s3.elements(page.body, kind)) do
      local name, version = s3.elements(element, "Key")[1], s3.elements(element, "VersionId")[1]
      objects[#objects + 1] = ("<Object><Key>%s</Key><VersionId>%s</VersionId></Object>"):format(
        name,
        version or "null"
      )
    end
  end
  if #objects == 0 then
    return false
  end
  local body = "<Delete><Quiet>true</Quiet>" .. table.concat(objects) .. "</Delete>"
  local reply = send("POST", "?delete", { body = body, headers = s3.checksum(body), expect = 200 })
  local problem = s3.elements(reply.body, "Error")[1]
  if problem then
    ready.raise("S3 did not delete %s: %s", s3.text(problem, "Key"), s3.text(problem, "Code"))
  end
  return true
end

---@param key string
---@param options finlua.S3BucketOptions
function s3_bucket.register(key, options)
  local registration, own = ready.options(options, s3_bucket.RULES, "region", "bucket")
  local tag, name_of = own.owner_tag or "finlua/owner-uid", own.bucket
  if type(name_of) ~= "function" then
    name_of = ready.template("bucket", own.bucket)
    check_name(
      name_of(finlua.object { metadata = { name = "name", namespace = "namespace", uid = "uid" } })
    )
  end
  s3.prepare(registration, own)

  function registration.finalize(obj, ctx)
    local name = ctx.selected and not ready.is_retained(obj) and name_of(obj)
    if not name then
      log.info "its bucket is kept"
      return true
    end
    local send = s3.bucket(own, check_name(name))
    local owner = name:find(obj:get_uid(), 1, true) and obj:get_uid() or owner_of(send, tag)
    if not owner then
      log.info("bucket", name, "does not exist")
      return true
    elseif owner ~= obj:get_uid() then
      return nil,
        ("bucket %s lacks the tag %s=%s; add that, or annotate the object with finlua/retain=true"):format(
          name,
          tag,
          obj:get_uid()
        )
    end
    for _ = 1, BATCHES do
      if not delete_some(send) then
        local was_gone = is_gone(send("DELETE", "", { expect = { 204, 404 } }))
        log.info("bucket", name, was_gone and "does not exist" or "deleted")
        return true
      end
    end
    return finlua.wait(0, "bucket " .. name .. " is being emptied")
  end
  finlua.register(key, registration)
end

return s3_bucket
