-- For wrk. Every request is a payment with a new random key and order, which is the hard case for
-- the unique indexes. Arguments: the API key, a random seed, and the status to expect.
local worker, headers, wanted

function setup(thread)
  worker = thread
end

function init(args)
  headers = { ["Authorization"] = "Bearer " .. args[1], ["Content-Type"] = "application/json" }
  math.randomseed(tonumber(args[2]))
  wanted = '"status":"' .. args[3] .. '"'
  expected, unexpected = 0, 0
end

local function random_name()
  return string.format("%012x%012x", math.random(2 ^ 48), math.random(2 ^ 48))
end

function request()
  headers["Idempotency-Key"] = random_name()
  return wrk.format("POST", nil, headers, '{"amount":42000,"orderId":"' .. random_name() .. '"}')
end

function response(_, _, body)
  if body:find(wanted, 1, true) then
    expected = expected + 1
  else
    unexpected = unexpected + 1
  end
end

function done(summary, latency)
  local lost = summary.errors.connect + summary.errors.read + summary.errors.write
  io.write(string.format(
    '{"payments": %d, "faults": %d, "seconds": %f, "mean_ms": %f, "p99_ms": %f}\n',
    worker:get("expected"), worker:get("unexpected") + lost + summary.errors.timeout,
    summary.duration / 1e6, latency.mean / 1e3, latency:percentile(99) / 1e3))
end
