-- Posts the object to a URL, signed as the Standard Webhooks specification says.

local crypto = require "finlua.crypto"
local finlua = require "finlua"
local http = require "finlua.http"
local json = require "finlua.json"
local ready = require "finlua.internal.ready"
local time = require "finlua.time"

---@class finlua.WebhookOptions: finlua.ReadyOptions
---@field url string
---@field secret string The signing key; after "whsec_", in base64.
---@field ca? string PEM text.
---@field whole_object? boolean Sends spec, status and data too.

local webhook = { RULES = { url = "text", secret = "text", ca = "text", whole_object = "boolean" } }

---@param key string
---@param options finlua.WebhookOptions
function webhook.register(key, options)
  local registration, own = ready.options(options, webhook.RULES, "url", "secret")
  local secret = own.secret:find "^whsec_" and crypto.base64_decode(own.secret:sub(7)) or own.secret

  registration.metadata_only = not own.whole_object
  function registration.finalize(obj)
    local id = crypto.hex_encode(crypto.sha256(key .. "\n" .. obj:get_uid())):sub(1, 32)
    local now = math.floor(time.now())
    local body = json.encode { type = "finlua.finalize", key = key, object = ready.portable(obj) }
    local signature = crypto.hmac_sha256(secret, ("%s.%d.%s"):format(id, now, body))
    local response = http.post(own.url, {
      body = body,
      tls = { ca = own.ca },
      expect = { 200, 201, 202, 204 },
      headers = {
        ["Content-Type"] = "application/json",
        ["Idempotency-Key"] = id,
        ["Webhook-Id"] = id,
        ["Webhook-Timestamp"] = now,
        ["Webhook-Signature"] = "v1," .. crypto.base64_encode(signature),
      },
    })
    if response.status == 202 then
      local seconds = tonumber((response.headers["retry-after"] or ""):match "^%d+$") or 10
      return finlua.wait(math.max(1, math.min(seconds, 3600)), "the webhook is still at work")
    end
    return true
  end
  finlua.register(key, registration)
end

return webhook
