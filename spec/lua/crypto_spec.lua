local crypto = require "finlua.crypto"
local json = require "finlua.json"
local support = require "spec.support.init"
local time = require "finlua.time"

local hex, raises = crypto.hex_encode, support.raises

describe("finlua.crypto", function()
  after_each(support.cleanup)

  it("gives the digests of FIPS 180 and RFC 4231", function()
    assert.equal(
      "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
      hex(crypto.sha256 "abc")
    )
    assert.equal(
      "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843",
      hex(crypto.hmac_sha256("Jefe", "what do ya want for nothing?"))
    )
    raises("the key must be a string that is not empty", crypto.hmac_sha256, "", "text")
  end)

  it("takes every byte to base64 and hex, and back", function()
    local bytes = ""
    for byte = 255, 0, -1 do
      bytes = bytes .. string.char(byte)
      assert.equal(bytes, crypto.base64_decode(crypto.base64_encode(bytes)))
      assert.equal(bytes, crypto.base64_decode(crypto.base64_encode(bytes, { url = true })))
      assert.equal(bytes, crypto.hex_decode(hex(bytes):upper()))
    end
    assert.same({ "+/8=", "-_8", "" }, {
      crypto.base64_encode "\xFB\xFF",
      crypto.base64_encode("\xFB\xFF", { url = true }),
      crypto.base64_decode "",
    })
    for _, text in ipairs { "a", "ab!c", "YQ==YQ==", "YQ\0" } do
      raises("not base64", crypto.base64_decode, text)
    end
    raises("pairs of hexadecimal digits", crypto.hex_decode, "abc")
  end)

  it("signs JWTs as the openssl program does, with either form of RSA key", function()
    local folder = support.folder()
    local function openssl(stdin, ...)
      return support.run("openssl", { ... }, { cwd = folder, stdin = stdin }).stdout
    end
    local function check(options, ...)
      local token = crypto.jwt({ sub = "a", exp = 10.5 }, options)
      local header, claims, signature = token:match "^([%w_-]+)%.([%w_-]+)%.([%w_-]+)$"
      assert.same(
        { alg = options.algorithm, typ = "JWT", kid = options.key_id },
        json.decode(crypto.base64_decode(header))
      )
      assert.equal('{"exp":10,"sub":"a"}', crypto.base64_decode(claims))
      assert.equal(
        hex(openssl(header .. "." .. claims, "dgst", "-sha256", "-binary", ...)),
        hex(crypto.base64_decode(signature))
      )
    end
    local key = support.write(folder .. "/key", openssl(nil, "genrsa", "2048"))
    check({ algorithm = "HS256", key = "secret" }, "-hmac", "secret")
    check({ algorithm = "RS256", key = support.read(key), key_id = "k" }, "-sign", key)
    check(
      { algorithm = "RS256", key = openssl(nil, "rsa", "-in", key, "-traditional") },
      "-sign",
      key
    )

    local locked = openssl(nil, "rsa", "-in", key, "-aes128", "-passout", "pass:word")
    for _, bad in ipairs { "text", locked, openssl(nil, "ecparam", "-genkey", "-name", "prime256v1") } do
      raises("not an RSA private key", crypto.jwt, {}, { algorithm = "RS256", key = bad })
    end
    raises("jwt needs algorithm", crypto.jwt, {}, { key = "secret" })
  end)
end)

describe("finlua.time", function()
  it("reads durations", function()
    for text, seconds in pairs {
      ["0"] = 0,
      ["90s"] = 90,
      ["1h30m"] = 5400,
      ["1.5d"] = 129600,
      ["250ms"] = 0.25,
    } do
      assert.equal(seconds, time.duration(text))
    end
    for _, text in ipairs { "", "5", "-5s", "1w", "1h 30m", "1..5s", "h" } do
      raises("is not a duration", time.duration, text)
    end
  end)

  it("counts a deletion's age from the request, before its grace period", function()
    local metadata =
      { deletionTimestamp = time.format(time.now() + 900), deletionGracePeriodSeconds = 1000 }
    assert.near(130, time.deletion_age { metadata = metadata }, 30)
    assert.is_nil(time.deletion_age { metadata = {} })
  end)
end)
