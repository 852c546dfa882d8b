-- A real S3 server on loopback, SeaweedFS, which checks signatures. Its STS trusts the tokens of the
-- real API server.
local cluster = require "spec.support.cluster"
local http = require "finlua.http"
local json = require "finlua.json"
local server = require "spec.support.server"
local support = require "spec.support.init"

local s3 = { is_there = os.getenv "FINLUA_TEST_S3", ROLE = "arn:aws:iam::role/cleanup" }

s3.AWS = {
  region = "us-east-1",
  service = "s3",
  access_key_id = "tester",
  secret_access_key = "a/secret+key",
}

local function settings(jwks_url)
  local function policy(statement)
    statement.Effect = "Allow"
    return { Version = "2012-10-17", Statement = { statement } }
  end
  local credentials = { accessKey = s3.AWS.access_key_id, secretKey = s3.AWS.secret_access_key }
  local oidc = { issuer = "https://localhost", clientId = "sts.amazonaws.com", jwksUri = jwks_url }
  return {
    ["s3.json"] = json.encode {
      identities = { { name = "tester", credentials = { credentials }, actions = { "Admin" } } },
    },
    ["iam.json"] = json.encode {
      sts = {
        tokenDuration = "1h",
        maxSessionLength = "12h",
        issuer = "sts",
        signingKey = ("A"):rep(44),
      },
      providers = { { name = "kubernetes", type = "oidc", enabled = true, config = oidc } },
      policy = { defaultEffect = "Deny" },
      policies = { { name = "all", document = policy { Action = { "s3:*" }, Resource = { "*" } } } },
      roles = {
        {
          roleName = "cleanup",
          roleArn = s3.ROLE,
          attachedPolicies = { "all" },
          trustPolicy = policy {
            Principal = { Federated = "*" },
            Action = { "sts:AssumeRoleWithWebIdentity" },
          },
        },
      },
    },
  }
end

function s3.send(method, path, options)
  options = options or {}
  options.aws, options.proxy = options.aws or s3.AWS, ""
  return http.request(method, s3.url .. path, options)
end

-- It runs until the next cleanup.
function s3.start()
  local jwks = cluster.kubectl { "get", "--raw", "/openid/v1/jwks" }
  local keys = server.service(function(request)
    request:reply(200, jwks, cluster.JSON)
  end)
  local folder = support.folder(settings(keys.url))
  local args = {
    "server",
    "-dir=" .. folder,
    "-ip=127.0.0.1",
    "-ip.bind=127.0.0.1",
    "-master.telemetry=false",
    "-master.raftHashicorp",
    "-master.electionTimeout=1s",
    "-master.volumeSizeLimitMB=64",
    "-volume.max=200",
    "-volume.minFreeSpace=0",
    "-filer.localSocket=" .. folder .. "/filer.sock",
    "-s3.localSocket=" .. folder .. "/s3.sock",
    "-s3",
    "-s3.config=s3.json",
    "-s3.iam.config=iam.json",
    "-s3.port.iceberg=0",
    "-s3.allowDeleteBucketNotEmpty=false",
  }
  local ports = server.free_ports(8)
  for i, part in ipairs { "master", "volume", "filer", "s3" } do
    args[#args + 1] = ("-%s.port=%d"):format(part, ports[i])
    args[#args + 1] = ("-%s.port.grpc=%d"):format(part, ports[i + 4])
    support.defer(function()
      os.remove(("/tmp/seaweedfs-%s-grpc-%d.sock"):format(part, ports[i + 4]))
    end)
  end
  s3.url = "http://127.0.0.1:" .. ports[4]

  -- Calls in this process block, so nobody would empty a pipe.
  support.spawn(
    "sh",
    { "-c", 'exec weed "$@" >log 2>&1', "sh", table.unpack(args) },
    { cwd = folder }
  )
  support.recent_log = function()
    return support.read(folder .. "/log")
  end
  support.eventually(function()
    return pcall(s3.send, "GET", "/")
  end, 90)
end

return s3
