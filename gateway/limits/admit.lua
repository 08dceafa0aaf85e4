-- Stores one process's reports, and admits its waiting requests against the reports of all. See cluster.py.
-- KEYS: one hash per scope, from process to report. ARGV: process, now, seconds in a window, seconds to linger,
-- the waiting requests (each a list of asks, as JSON), and then this process's report for each of KEYS.
-- Returns, for each request, 0 or the number of the ask that was refused; after a refusal, every scope's reports;
-- and for each scope that was asked, its number and the requests and tokens that the other processes have counted.
local process, now, window, linger = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4])
local second = math.floor(now)

local function recent(buckets)
  local sum = 0
  for at, amount in pairs(buckets) do
    if tonumber(at) > second - window then sum = sum + amount end
  end
  return sum
end

local function add_up(hash, since)
  local use = {requests = 0, tokens = 0, reserved = 0, in_flight = 0, overrun = 0, others = {0, 0}}
  local saved, unsaved = 0, 0
  local fields = redis.call('HGETALL', hash)
  for i = 1, #fields, 2 do
    local report = cjson.decode(fields[i + 1])
    if fields[i] == process then use.mine = report end
    if math.abs(now - report.lease) > linger then -- long dead, or from before the clock was set back
      redis.call('HDEL', hash, fields[i])
    else
      local requests, tokens = recent(report.requests), recent(report.tokens)
      use.requests, use.tokens = use.requests + requests, use.tokens + tokens
      if fields[i] ~= process then use.others = {use.others[1] + requests, use.others[2] + tokens} end
      saved = math.max(saved, report.saved[since] or 0)
      if report.lease > now then
        use.reserved, use.in_flight = use.reserved + report.reserved_usd, use.in_flight + report.in_flight
        use.overrun = math.max(use.overrun, report.overrun_usd)
        for day, usd in pairs(report.unsaved) do
          if day >= since then unsaved = unsaved + usd end
        end
      end
    end
  end
  use.spent = saved + unsaved
  return use
end

local uses = {}
local function use_of(ask)
  uses[ask.scope] = uses[ask.scope] or add_up(KEYS[ask.scope], ask.since)
  return uses[ask.scope]
end

local function fits(ask, use)
  return (not ask.max_requests or use.requests < ask.max_requests)
    and (not ask.max_tokens or ask.input_tokens == 0 or use.tokens + ask.input_tokens <= ask.max_tokens)
    and (not ask.max_in_flight or use.in_flight < ask.max_in_flight)
    and (not ask.max_usd or use.spent + math.max(use.reserved, use.in_flight * use.overrun) < ask.max_usd)
end

local function raise(buckets, amount)
  local at = string.format('%d', second)
  if amount > 0 then buckets[at] = (buckets[at] or 0) + amount end
end

local function reserve(ask, use)
  local mine, requests = use.mine, ask.max_requests and 1 or 0
  use.requests, use.tokens = use.requests + requests, use.tokens + ask.tokens
  use.reserved, use.in_flight = use.reserved + ask.usd, use.in_flight + 1
  raise(mine.requests, requests)
  raise(mine.tokens, ask.tokens)
  mine.reserved_usd, mine.in_flight = mine.reserved_usd + ask.usd, mine.in_flight + 1
end

local function decide(asks)
  for i, ask in ipairs(asks) do
    if not fits(ask, use_of(ask)) then return i end
  end
  for _, ask in ipairs(asks) do reserve(ask, use_of(ask)) end
  return 0
end

for i, hash in ipairs(KEYS) do
  redis.call('HSET', hash, process, ARGV[5 + i])
  redis.call('EXPIRE', hash, linger)
end

local verdicts, reports, others, refused = {}, {}, {}, false
for i, asks in ipairs(cjson.decode(ARGV[5])) do
  verdicts[i] = decide(asks)
  refused = refused or verdicts[i] > 0
end
for i, hash in ipairs(KEYS) do
  if uses[i] then
    redis.call('HSET', hash, process, cjson.encode(uses[i].mine))
    table.insert(others, {i, unpack(uses[i].others)})
  end
  if refused then reports[i] = redis.call('HVALS', hash) end
end
return {verdicts, reports, others}
