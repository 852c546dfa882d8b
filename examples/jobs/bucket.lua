-- Deletes a Bucket's S3 bucket, unless its policy is to retain it. The engine signs in as an IAM
-- role, and the bucket must carry the object's id in the tag finlua/owner-uid.
local finlua = require "finlua"
local s3_bucket = require "finlua.scripts.s3_bucket"

local config = finlua.config

s3_bucket.register("example.com/bucket", {
  resource = "buckets.s3.example.com",
  all = true,
  bucket = function(obj)
    if obj.spec.deletionPolicy == "Retain" then
      return nil -- with no name, the data is kept
    end
    return assert(obj.spec.name, "no spec.name")
  end,
  region = config.region,
  role_arn = config.role_arn,
  service_account = "finlua/finlua",
  endpoint = config.endpoint,
  sts_endpoint = config.sts_endpoint,
})
