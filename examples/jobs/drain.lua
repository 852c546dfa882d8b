-- Drains a Node and ends its EC2 instance. The drain is a step: once it is over, a failure of EC2 does
-- not start it again.
local cloud = require "finlua.cloud"
local finlua = require "finlua"
local http = require "finlua.http"
local kube = require "finlua.kube"
local time = require "finlua.time"
local xml = require "finlua.xml"

local TAINT = { key = "example.com/draining", effect = "NoSchedule" }
local CRITICAL_PRIORITY = 2000000000
local DEADLINE = time.duration(finlua.config.deadline or "1h")

local function taint(node)
  local taints = { TAINT }
  for _, other in ipairs(node.spec.taints or {}) do
    if other.key == TAINT.key then
      return
    end
    table.insert(taints, other)
  end
  kube.resource("nodes"):patch(node:get_name(), {
    -- With these, the server refuses the patch if the Node has changed since it was read.
    metadata = { uid = node:get_uid(), resourceVersion = node:get_resource_version() },
    spec = { taints = taints },
  })
end

-- Static Pods and those of DaemonSets stay to the end, and critical ones go last.
local function pods_of(node)
  local ordinary = {}
  local critical = {}
  for pod in kube.resource("pods"):each { field_selector = "spec.nodeName=" .. node:get_name() } do
    local owner = pod:get_controller()
    local stays = owner and (owner.kind == "DaemonSet" or owner.kind == "Node")
    if not stays then
      if (pod.spec.priority or 0) >= CRITICAL_PRIORITY then
        table.insert(critical, pod)
      else
        table.insert(ordinary, pod)
      end
    end
  end
  return ordinary, critical
end

local function drain(node)
  local ordinary, critical = pods_of(node)
  kube.evict(ordinary)
  kube.evict(critical)
  for attachment in kube.resource("volumeattachments"):each() do
    if attachment.spec.nodeName == node:get_name() then
      return finlua.wait(5, "a volume is still attached: " .. attachment:get_name())
    end
  end
  return true
end

local function ec2(form)
  local aws = cloud.aws { region = finlua.config.region, service = "ec2" }
  form.Version = "2016-11-15"
  local response = http.post(finlua.config.ec2_url, { form = form, aws = aws })
  return xml.decode(response.body)
end

-- The instance is found by its tag, and not on the word of the Node.
local function terminate_instances(node_id)
  local query = {
    Action = "DescribeInstances",
    ["Filter.1.Name"] = "tag:finlua/owner-uid",
    ["Filter.1.Value.1"] = node_id,
  }
  while true do
    local page = ec2(query)
    for _, id in ipairs(page:find("reservationSet"):all "item/instancesSet/item/instanceId") do
      ec2 { Action = "TerminateInstances", ["InstanceId.1"] = id.text }
    end
    local token = page:all("nextToken")[1]
    if not token or token.text == "" then
      return
    end
    query.NextToken = token.text
  end
end

finlua.register("example.com/drain", {
  resource = "nodes",
  selector = "example.com/managed=true",
  uses = {
    { resource = "pods", verbs = { "get", "list" } },
    { resource = "pods/eviction", verbs = { "create" } },
    { resource = "volumeattachments", verbs = { "list" } },
  },
  finalize = function(node, ctx)
    taint(node)
    ctx:step("drain", function()
      if time.deletion_age(node) >= DEADLINE then
        return true -- go on with the Pods that are left
      end
      return drain(node)
    end)
    terminate_instances(ctx.id)
    return true
  end,
})
