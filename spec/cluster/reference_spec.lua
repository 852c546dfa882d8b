-- The same calls through client-go's metadata client and ours: the same requests, the same metadata.
local cluster = require "spec.support.cluster"
local json = require "finlua.json"
local support = require "spec.support.init"

local REFERENCE = os.getenv "FINLUA_TEST_REFERENCE"
local MAPS = { Version = "v1", Resource = "configmaps" }
local LABEL = { metadata = { labels = { n = "2" } } }
local DRY = { "All" }

-- Our call, and theirs. Writes are dry runs, so that both see the same objects.
local CALLS = {
  { 'get "a"', { Verb = "get", Name = "a" } },
  {
    'get("a", { resource_version = "0" })',
    { Verb = "get", Name = "a", Get = { resourceVersion = "0" } },
  },
  { 'get "no such?é"', { Verb = "get", Name = "no such?é" } },
  { 'get ""', { Verb = "get", Name = "" } },
  {
    'get("w", { subresource = "status" })',
    { Verb = "get", Name = "w", Subresources = { "status" } },
    custom = true,
  },
  { "list()", { Verb = "list", List = { limit = 500 } } },
  { "list()", { Verb = "list", List = { limit = 500 } }, custom = true },
  { "list { limit = 1, timeout = 5 }", { Verb = "list", List = { limit = 1, timeoutSeconds = 5 } } },
  {
    'list { selector = "n in (1, 2),!x", field_selector = "metadata.name!=b", resource_version = "1", resource_version_match = "NotOlderThan" }',
    {
      Verb = "list",
      List = {
        limit = 500,
        labelSelector = "n in (1, 2),!x",
        fieldSelector = "metadata.name!=b",
        resourceVersion = "1",
        resourceVersionMatch = "NotOlderThan",
      },
    },
  },
  { 'list { continue = "bad" }', { Verb = "list", List = { limit = 500, continue = "bad" } } },
  {
    "watch { timeout = 1 }",
    { Verb = "watch", List = { timeoutSeconds = 1, resourceVersion = "0" } },
  },
  {
    'watch { selector = "n", timeout = 1, bookmarks = true, resource_version = "$VERSION" }',
    {
      Verb = "watch",
      List = {
        labelSelector = "n",
        timeoutSeconds = 1,
        allowWatchBookmarks = true,
        resourceVersion = "$VERSION",
      },
    },
  },
  {
    'patch("a", $BODY, { dry_run = true, field_manager = "m" })',
    {
      Verb = "patch",
      Name = "a",
      PatchType = "application/merge-patch+json",
      Body = LABEL,
      Patch = { dryRun = DRY, fieldManager = "m" },
    },
  },
  {
    'patch("a", $BODY, { type = "strategic", dry_run = true, field_manager = "m" })',
    {
      Verb = "patch",
      Name = "a",
      PatchType = "application/strategic-merge-patch+json",
      Body = LABEL,
      Patch = { dryRun = DRY, fieldManager = "m" },
    },
  },
  {
    'patch("a", $BODY, { type = "json" })',
    {
      Verb = "patch",
      Name = "a",
      PatchType = "application/json-patch+json",
      Body = { { op = "test", path = "/metadata/name", value = "b" } },
    },
  },
  {
    'patch("a", $BODY, { type = "apply", force = true, dry_run = true, field_manager = "m" })',
    {
      Verb = "patch",
      Name = "a",
      PatchType = "application/apply-patch+yaml",
      Body = { apiVersion = "v1", kind = "ConfigMap", metadata = LABEL.metadata },
      Patch = { dryRun = DRY, fieldManager = "m", force = true },
    },
  },
  {
    'patch("w", $BODY, { subresource = "status" })',
    {
      Verb = "patch",
      Name = "w",
      PatchType = "application/merge-patch+json",
      Body = {},
      Subresources = { "status" },
    },
    custom = true,
  },
  {
    'delete("a", { grace_period = 0, propagation = "Orphan", dry_run = true })',
    {
      Verb = "delete",
      Name = "a",
      Delete = { gracePeriodSeconds = 0, propagationPolicy = "Orphan", dryRun = DRY },
    },
  },
  {
    'delete("a", { preconditions = { uid = "x", resource_version = "1" } })',
    {
      Verb = "delete",
      Name = "a",
      Delete = { preconditions = { uid = "x", resourceVersion = "1" } },
    },
  },
  {
    'delete_collection { selector = "n=1", limit = 5, propagation = "Background", dry_run = true }',
    {
      Verb = "delete_collection",
      List = { labelSelector = "n=1", limit = 5 },
      Delete = { propagationPolicy = "Background", dryRun = DRY },
    },
  },
}

local OURS = [[
  local function call() return kube.metadata(finlua.config.resource):$CALL end
  local ok, value = pcall(call)
  if ok and type(value) == "function" then
    local events = {}
    for event in value do events[#events + 1] = event end
    value = events
  end
  return ok and { value = value } or { code = value.code, message = value.message }
]]

-- The metadata in a result: an object's, a list's items', or a watch's events'.
local function metadata_of(value)
  local found = {}
  if type(value) ~= "table" or value.items == json.null then
    return found
  end
  for _, item in ipairs(value.items or value.metadata and { value } or value) do
    local metadata = (item.object or item).metadata
    for _, entry in ipairs(metadata.managedFields or {}) do
      if entry.manager == "m" or entry.manager == "before-first-apply" then
        entry.time = nil -- a dry run is stamped with its own time
      end
    end
    found[#found + 1] = item.type ~= "BOOKMARK" and { item.type or "", metadata } or nil
  end
  table.sort(found, function(a, b)
    return a[2].name < b[2].name
  end)
  return found
end

local function decoded(result)
  assert.equal(0, result.status, result.stderr)
  return json.decode(result.stdout)
end

local function on_the_wire(requests)
  local found = {}
  for _, request in ipairs(requests) do
    request.query.timeout = nil
    found[#found + 1] = request.path:find "/namespaces/"
        and {
          method = request.method,
          path = request.path,
          query = request.query,
          body = request.body ~= "" and json.decode(request.body),
          content_type = request.headers["content-type"],
          accept = request.method ~= "DELETE" and request.headers.accept,
        }
      or nil
  end
  return found
end

cluster.suite(REFERENCE and describe or pending, pending)("beside client-go", function()
  after_each(support.cleanup)

  it("the client sends the same requests and gets the same metadata", function()
    local proxy, namespace, crd = cluster.proxy(), cluster.namespace(), cluster.crd()
    local version =
      cluster.admin.metadata("configmaps"):namespace(namespace):list():get_resource_version()
    local owners = { { apiVersion = "v1", kind = "Pod", name = "p", uid = "u", controller = true } }
    for resource, names in pairs { configmaps = { "a", "b" }, [crd] = { "w" } } do
      for _, name in ipairs(names) do
        local metadata =
          { name = name, labels = { n = "1" }, finalizers = { "a.io/k" }, ownerReferences = owners }
        cluster.admin.resource(resource):namespace(namespace):create { metadata = metadata }
      end
    end

    for _, call in ipairs(CALLS) do
      local theirs = call[2]
      theirs.Namespace = namespace
      theirs.Resource = call.custom
          and { Group = crd:match "%.(.*)", Version = "v1", Resource = "widgets" }
        or MAPS
      proxy.requests = {}
      local wanted = decoded(
        support.run(
          REFERENCE,
          { proxy.url },
          { stdin = support.fill(json.encode(theirs), { VERSION = version }) }
        )
      )
      local their_requests = on_the_wire(proxy.requests)

      proxy.requests = {}
      local code = support.fill(OURS, {
        CALL = support.fill(
          call[1],
          { VERSION = version, BODY = ("%q"):format(json.encode(theirs.Body)) }
        ),
      })
      local resource = "resource=" .. (call.custom and crd or "configmaps")
      local got = decoded(support.finlua({
        "eval",
        "-e",
        code,
        "--kubeconfig",
        proxy.kubeconfig,
        "-n",
        namespace,
        "--set",
        resource,
      }))

      assert.same(their_requests, on_the_wire(proxy.requests), call[1])
      assert.same(metadata_of(wanted.value), metadata_of(got.value), call[1])
      local status = wanted.status and wanted.status.code ~= 404 and wanted.status or {}
      assert.same(
        { status.code or wanted.error and 0, status.message or wanted.error },
        { got.code, got.message },
        call[1]
      )
    end
  end)
end)
