-- Runs the examples of the README and docs/, each page in a folder of its own.
--   A block whose first line is a comment with a file name is saved under it, and a script is checked.
--   Any other Lua block is given to `finlua eval`.
--   In a console block each "$" line is run, and its output must have the lines that follow, in
--   order; "..." stands for any text.
local cluster = require "spec.support.cluster"
local support = require "spec.support.init"
local uv = require "luv"

local pages = { "README.md" }
for name in uv.fs_scandir_next, uv.fs_scandir "docs" do
  pages[#pages + 1] = name:find "%.md$" and "docs/" .. name or nil
end

local function shows(output, lines)
  local at = 1
  for line in lines:gmatch "[^\n]+" do
    for part in (line .. "..."):gmatch "(.-)%.%.%." do
      at = at and select(2, output:find(part, at, true))
      at = at and at + 1
    end
  end
  return at
end

local function run_command(command, wanted, options)
  local is_daemon = command:find "^finlua run"
  local line = (is_daemon and "exec " or "") .. command
  local process = support.spawn("bash", { "-c", "exec 2>&1; " .. line }, options)
  if command:find "^finlua install" then
    support.defer(function()
      local printed = command:gsub("install", "manifests --kubeconfig $KUBECONFIG", 1)
      run_command(printed .. " | kubectl delete --ignore-not-found -f -", "", options)
    end)
  elseif is_daemon then
    support.eventually(function()
      return process.status or shows(process:text "stdout", wanted)
    end)
    process:signal "sigterm"
  end
  local result = process:wait()
  assert(result.status == 0 and shows(result.stdout, wanted), command .. "\n" .. result.stdout)
end

local function run_block(language, text, page, options)
  local name = text:match "^[-#]+ ([%w_/.-]+%.%a+)\n"
  if name then
    uv.fs_mkdir(options.cwd .. "/" .. (name:match "(.*)/" or ""), tonumber("700", 8))
    support.write(options.cwd .. "/" .. name, text)
    if language == "lua" and not page:find("%$ [^\n]*" .. name:gsub("%p", "%%%0")) then
      run_command("finlua check " .. name, "", options)
    end
  elseif language == "lua" then
    local result = support.finlua({ "eval", "-e", text }, options)
    assert.equal(0, result.status, result.stderr)
  elseif language == "console" then
    for command, wanted in ("\n" .. text):gsub("\n%$ ", "\n\0"):gmatch "\0([^\n]*)([^\0]*)" do
      run_command(command, wanted, options)
    end
  else
    assert(language == "text" or text:find "^%./dev", "this block is not run:\n" .. text)
  end
end

for _, path in ipairs(pages) do
  local page = support.read(path)

  describe(path, function()
    after_each(support.cleanup)

    it("links only to what exists", function()
      for target, anchor in page:gmatch "%]%(([^)#:]*)#?([^):]*)%)" do
        local file = target == "" and path or path:gsub("[^/]*$", target, 1)
        assert(uv.fs_stat(file), target)
        if anchor ~= "" then
          local headings = support.read(file):lower():gsub("[^%w#\n _-]", ""):gsub(" ", "-")
          support.contains(headings, "#-" .. anchor .. "\n")
        end
      end
    end)

    for name, target in page:gmatch '%["([^]]*)"%]%(%.%./([^)]*)%)' do
      it("names a test of " .. target, function()
        support.contains(support.read(target), name)
      end)
    end

    for target, lines in page:gmatch "%]%(%.%./([^)]*%.lua)%) | (%d+) |" do
      it("has the length of " .. target, function()
        assert.equal(tonumber(lines), support.count(support.read(target), "\n"))
      end)
    end

    if page:find "```[lc]" then
      cluster.suite(it, pending)("has examples that work", function()
        local env =
          { KUBECONFIG = cluster.kubeconfig, PATH = support.build .. ":" .. os.getenv "PATH" }
        local options = { cwd = support.folder(), env = env }
        uv.fs_symlink(uv.cwd() .. "/examples", options.cwd .. "/examples")
        for language, text in page:gmatch "\n```(%a*)\n(.-\n)```" do
          run_block(language, text, page, options)
        end
      end)
    end
  end)
end
