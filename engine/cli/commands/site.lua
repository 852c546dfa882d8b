-- For finlua restore and finlua adopt: the engines of a cluster, as their Leases show them.

local Home = require "finlua.internal.home"
local Leases = require "commands.leases"
local Site = require "finlua.internal.undo.site"
local cluster = require "finlua.internal.cluster"
local command = require "finlua.internal.command"
local kube = require "finlua.kube"
local list = require "finlua.internal.list"

local ACCOUNTS = "app.kubernetes.io/name=finlua"

---Tenants can write Leases, and so call any namespace a home. One is believed if the user names it, if it has
---the label of engines, or if there is no other.
---@param leases finlua.Leases
---@param homes table<string, finlua.Home>
---@return table<finlua.Home, string>
local function find_doubts(leases, homes)
  local near, doubts = {}, {}
  for _, shard in ipairs(leases.shards) do
    for _, names in ipairs(shard.home and shard.keys or {}) do
      list.include(near, { Leases.overlap(shard, names) ~= "none" and shard.namespace or nil })
    end
  end
  for name, home in pairs(homes) do
    if
      name ~= leases.given
      and (
        leases.given
        or near[2]
        or name ~= (near[1] or name)
        or not near[1] and next(homes, (next(homes)))
      )
    then
      local ok, namespace =
        pcall(kube.metadata("namespaces.v1.").get, kube.metadata "namespaces.v1.", name)
      local label = ok and namespace and namespace:get_labels()["finlua/engines"]
      local text = "its home %s is one of several; if that is an engine's, give --own-namespace=%s, "
        .. "or label each home with finlua/engines=true"
      doubts[home] = (not label or label == "false") and text:format(name, name) or nil
    end
  end
  return doubts
end

local accounts = {} ---@type table<string, finlua.Object[]> Those that manifests have made, by home.

---A Lease may name any account. So where manifests have made accounts, the engine has one of that home.
---@param shard finlua.EngineLease
---@return string? user
---@return string[]? groups
local function account_of(shard)
  local home = shard.namespace
  local prefix = ("system:serviceaccount:%s:"):format(home)
  local is_local = shard.account and shard.account:sub(1, #prefix) == prefix
  if not is_local then
    local made = accounts[home]
      or kube.metadata("serviceaccounts.v1."):namespace(home):list { selector = ACCOUNTS }
    accounts[home] = made
    if not made[1] then
      return shard.account, shard.groups
    end
    local own = list.find(made, function(account)
      return account:get_name() == shard.engine
    end)
    shard.account = prefix .. (own or made[1]):get_name()
  end
  return shard.account,
    { "system:serviceaccounts", "system:serviceaccounts:" .. home, "system:authenticated" }
end

---@param shard finlua.EngineLease
---@param kind finlua.Kind
---@param namespace string
---@return string?
local function ask_server(shard, kind, namespace)
  local user, groups = account_of(shard)
  if not user then
    command.warn(
      "the engine %s has not said which account it has, so its rights are not checked",
      Leases.label(shard)
    )
    return nil
  end
  local attributes =
    { verb = "patch", group = kind.group, resource = kind.resource, namespace = namespace }
  local review = kube.resource("subjectaccessreviews.v1.authorization.k8s.io"):create {
    metadata = {},
    spec = { user = user, groups = groups, resourceAttributes = attributes },
  }
  local advice = namespace ~= ""
      and "; if its Role went with the namespace, apply its manifests and run this again"
    or ""
  return not review.status.allowed
      and ("its engine, as %s, may not patch %s%s"):format(user, kind.name, advice)
    or nil
end

---@param leases finlua.Leases
---@param homes table<string, finlua.Home>
---@return finlua.Serving[]
---@return table<finlua.Serving, finlua.EngineLease>
local function list_servings(leases, homes)
  local servings, shard_of, by_label = {}, {}, {}
  for _, shard in ipairs(leases.shards) do
    for _, names in ipairs(shard.keys) do
      local claim, label =
        shard.claims[names[1] or ""], Leases.label(shard) .. " " .. tostring(names[1])
      local serving = by_label[label]
      if claim and (not serving or shard.is_live and not serving.is_running) then
        serving = serving or {}
        servings[#servings + 1], by_label[label] = not by_label[label] and serving or nil, serving
        serving.engine, serving.names, serving.is_running = shard.engine, names, shard.is_live
        serving.resources, serving.protects = claim.resources, claim.protects
        serving.namespaces, serving.soft_delete = claim.namespaces, claim.softDelete
        serving.selects_in = claim.selectsIn
        serving.home, shard_of[serving] = shard.home and homes[shard.namespace] or nil, shard
      end
    end
  end

  -- Of two in one home, the running one speaks first.
  local running = list.filter(servings, function(serving)
    return serving.is_running
  end)
  return list.include(running, servings), shard_of
end

---@return finlua.Site
return function()
  local leases, homes, ordered, refusals = Leases.read(), {}, {}, {}
  if leases.problem then
    command.fail("%s", leases.problem)
  end
  for i, name in ipairs(leases:record_homes()) do
    homes[name] = Home.new(name)
    ordered[i] = homes[name]
  end
  local servings, shard_of = list_servings(leases, homes)
  if not servings[1] and not leases.given then
    command.fail "no engine was found; name its home with --own-namespace"
  end
  return Site.new {
    homes = ordered,
    servings = servings,
    doubts = find_doubts(leases, homes),
    user = cluster.user,
    now_ms = function()
      return (Leases.now_ms())
    end,
    paused_at = function(serving)
      return (leases:active(serving.names, shard_of[serving].namespace)[1] or {}).atMs
    end,
    refusal = function(serving, kind, namespace)
      local shard = shard_of[serving]
      local id = table.concat({ Leases.label(shard), kind.name, namespace }, " ")
      if refusals[id] == nil then
        local ok, why = pcall(ask_server, shard, kind, namespace)
        refusals[id] = not ok and "cannot ask what its engine may do: " .. tostring(why)
          or why
          or false
      end
      return refusals[id] or nil
    end,
  }
end
