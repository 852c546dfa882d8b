local testing = require "finlua.testing"
local time = require "finlua.time"

describe("the bucket job", function()
  local t

  local function bucket(name, policy)
    return t:create {
      apiVersion = "s3.example.com/v1",
      kind = "Bucket",
      metadata = { name = name, namespace = "shop", uid = "uid-" .. name },
      spec = { name = "bucket-" .. name, deletionPolicy = policy },
    }
  end

  before_each(function()
    t = testing.new {
      scripts = "examples/jobs/bucket.lua",
      config = { region = "eu-west-1", role_arn = "arn:aws:iam::1:role/cleanup" },
    }
    t:create "{ apiVersion: v1, kind: ServiceAccount, metadata: { name: finlua, namespace: finlua } }"
    t:reply {
      url = "https://sts.eu-west-1.amazonaws.com/",
      body = "<AccessKeyId>id</AccessKeyId><SecretAccessKey>shh-key</SecretAccessKey>"
        .. "<SessionToken>a&amp;session</SessionToken>"
        .. ("<Expiration>%s</Expiration>"):format(time.format(t:now() + 3600)),
    }
    t:reply {
      url = "/*?tagging=",
      body = "<Tag><Key>finlua/owner-uid</Key><Value>uid-a</Value></Tag>",
    }
  end)

  it("deletes the bucket as the role", function()
    t:reply { url = "/bucket-a?versions=", body = "<ListVersionsResult/>" }
    t:reply { method = "DELETE", url = "https://s3.eu-west-1.amazonaws.com/bucket-a", status = 204 }
    local a = bucket "a"
    t:delete(a)
    t:assert_released(a)
    t:assert_covered()
    local last = t.requests[#t.requests]
    assert.same(
      { "DELETE", "eu-west-1:s3", "a&session" },
      { last.method, last.aws, last.headers["x-amz-security-token"] }
    )
  end)

  it("keeps a bucket that is retained, and holds on to one that is another's", function()
    local retained, other = bucket("r", "Retain"), bucket "b"
    t:delete(retained, other)
    t:assert_released(retained)
    t:assert_failed(other, { message = "lacks the tag finlua/owner-uid=uid-b" })
  end)
end)
