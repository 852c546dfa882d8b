-- The engine's identity at Azure, by the variables that AKS's workload identity sets.

local check = require "finlua.internal.check"
local http = require "finlua.http"
local shared = require "finlua.internal.cloud.shared"

local HINT = "AKS sets it for a Pod with the label azure.workload.identity/use=true"

---@param scope string
---@return string token
---@return number seconds
return function(scope)
  local client, tenant =
    shared.required("AZURE_CLIENT_ID", HINT), shared.required("AZURE_TENANT_ID", HINT)
  local file = shared.required("AZURE_FEDERATED_TOKEN_FILE", HINT)
  local given = shared.variable "AZURE_AUTHORITY_HOST" or "login.microsoftonline.com"
  local authority = (given:find "://" and "" or "https://") .. given:gsub("/+$", "")
  if not select(2, shared.host_of(authority)) then
    check.raise "AZURE_AUTHORITY_HOST must be https"
  end
  return shared.access_token(
    "POST",
    ("%s/%s/oauth2/v2.0/token"):format(authority, http.escape(tenant)),
    {
      form = {
        grant_type = "client_credentials",
        client_id = client,
        client_assertion_type = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
        client_assertion = shared.token_file("AZURE_FEDERATED_TOKEN_FILE", file),
        scope = scope,
      },
    }
  )
end
