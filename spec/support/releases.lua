-- The earlier releases that ./dev has built. Without the git history there are none, and ./dev says
-- so.
local support = require "spec.support.init"

local releases = {}

for commit in (os.getenv "FINLUA_TEST_RELEASES" or ""):gmatch "%S+" do
  local folder = support.build:match "(.*)/" .. "/build/releases/" .. commit
  releases[#releases + 1] = {
    commit = commit,
    folder = folder,
    source = folder .. "/source",
    program = folder .. "/prefix/bin/finlua",
  }
end

return releases
