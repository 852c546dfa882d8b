---@type finlua.native
local native = ...

---@class finlua.Context
---@field key string
---@field id string The object's first UID, which survives a restore. Name its outside data by this.
---@field attempt integer From 1.
---@field dry_run boolean
---@field deselected boolean Whether the cleanup runs because of `on_deselect`.
---@field selected boolean Whether the object matches `namespaces`, `selector` and `when` now.
---@field retained boolean The annotation `finlua/retain` asks that the data be kept. Only with `retain = false` does the script then run.
---@field orphaned boolean The engine has seen that the object was deleted with `--cascade=orphan`.
---@field swept boolean The object does not exist: `finlua sweep` has it from a list.
---@field step fun(ctx: finlua.Context, name: string, fn: fun(step: finlua.Step): any): any Runs `fn` until its value is saved on the object, and from then on gives that.

---@class finlua.Step
---@field id string The same on every run of this step: an idempotency key.
---@field repeated boolean An earlier run may have had its effect.

---What `finlua.wait` gives, for `finalize` to return.
---@class finlua.Wait

---What `finlua.retained` gives, for `finalize` to return.
---@class finlua.Retained

---@alias finlua.Finalize fun(obj: finlua.Object, ctx: finlua.Context): (boolean|finlua.Wait|finlua.Retained|nil, any?)
---@alias finlua.Resource string|{ group: string?, version: string?, resource: string }
---@alias finlua.Expression { key: string, operator: "In"|"NotIn"|"Exists"|"DoesNotExist", values: string[]? }
---@alias finlua.Selector string|{ matchLabels: table<string, string>?, matchExpressions: finlua.Expression[]? }

---@class finlua.KeyOptions
---@field selector? finlua.Selector
---@field when? fun(obj: finlua.Object): any On the whole object, without I/O.
---@field all? boolean
---@field namespaces? string[]
---@field timeout? number Seconds for one attempt; 60.
---@field retry? { min: number?, max: number? } Seconds of backoff; 0.1 and 300.
---@field concurrency? integer Attempts at one time; 32.
---@field after? string[] Keys of this engine that must be off the object first.
---@field aliases? string[] Earlier names of the key: never added, and released with it.
---@field give_up_after? number Seconds from the delete or the end of a hold, after which a failed attempt releases the key.
---@field uses? finlua.Use[] What else the script reads and writes.
---@field protects? table<string, fun(obj: finlua.Object): string[]> By resource, the names in its namespace that must outlive the cleanup.
---@field delay? number Seconds from the delete before the first attempt.
---@field rate? finlua.Quota Of attempts that one engine starts.
---@field brake? finlua.Quota|false Of deletions; past it the key pauses itself.
---@field approval? boolean No attempt starts until `finlua approve`.
---@field soft_delete? number Seconds for which the deletion can be undone. The key goes at once, and the cleanup runs then.
---@field verify_cascade? boolean Makes `ctx.orphaned` certain; where it cannot be, the cleanup waits for an approval.
---@field copies? "hold"|"skip"|"fresh" What becomes of the cleanup of a copy that is not adopted; "hold".
---@field retain? boolean `false` runs the cleanup although the object has `finlua/retain`.
---@field on_deselect? "keep"|"release"|"finalize" What happens when a live object is no longer selected.
---@field late? boolean Whether an object that is deleted before it had the key is cleaned up all the same.
---@field inventory_every? number|false Seconds between the inventories of a running engine; a day by default.
---@field inventory? fun(): table[] For `finlua sweep`: what exists outside, as the objects that it belongs to.

---@class finlua.Options: finlua.KeyOptions
---@field resource finlua.Resource|finlua.Resource[] As kubectl takes it.
---@field finalize finlua.Finalize Only a lone `true` or `finlua.retained` releases the key.
---@field metadata_only? boolean

---At most `max` within any `per` seconds.
---@alias finlua.Quota { max: integer, per: number }

---@class finlua.Use
---@field resource finlua.Resource With any subresource, as in "pods/eviction".
---@field verbs ("get"|"list"|"watch"|"create"|"update"|"patch"|"delete"|"deletecollection")[]
---@field namespaces? string[]

local finlua = {}

---JSON's null.
finlua.null = native.null

---The values of `--set` and `--set-file`.
---@type table<string, string>
finlua.config = native.config()

---Makes an object from a copy of a table, or from JSON or YAML text.
---@type fun(source: table|string): finlua.Object
finlua.object = native.object

---Return its result from `finalize`, or raise it, to keep the key and run again after that time.
---@type fun(seconds: number, reason: string?): finlua.Wait
finlua.wait = native.wait

---Return its result from `finalize` to release the key, and have the log and the audit say that the data is kept.
---@type fun(reason: string): finlua.Retained
finlua.retained = native.retained

---Registers a key, which must be `domain/name`. Only while the engine loads a script.
---@type fun(key: string, options: finlua.Options)
finlua.register = native.register
  or function()
    error("finlua.register works only in a script that the engine loads; see finlua.registry", 2)
  end

---A cache for tokens and the like, which lasts as long as this version of the script.
---@return finlua.Cache
function finlua.cache()
  return require("finlua.internal.cache").new()
end

---A registry by itself, for hosts and tests.
---@return finlua.Registry
function finlua.registry()
  return require("finlua.internal.registry").new()
end

return finlua
