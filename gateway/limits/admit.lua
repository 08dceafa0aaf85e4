-- Stores one process's claims, and admits its waiting requests against the claims of all. See cluster.py.
-- KEYS: one hash per client key, from process to claim. ARGV: process, now, seconds in a window, seconds to linger,
-- and then a claim and a question (or an empty string) for each of KEYS.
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
  local requests, tokens, saved, unsaved = 0, 0, 0, 0
  local held, in_flight, overrun = 0, 0, 0
  local fields = redis.call('HGETALL', hash)
  for i = 1, #fields, 2 do
    local claim = cjson.decode(fields[i + 1])
    if claim.lease + linger < now then
      redis.call('HDEL', hash, fields[i])
    else
      requests, tokens = requests + recent(claim.requests), tokens + recent(claim.tokens)
      saved = math.max(saved, claim.saved[since] or 0)
      if claim.lease > now then
        held, in_flight = held + claim.held_usd, in_flight + claim.in_flight
        overrun = math.max(overrun, claim.overrun_usd)
        for day, usd in pairs(claim.unsaved) do
          if day >= since then unsaved = unsaved + usd end
        end
      end
    end
  end
  return requests, tokens, saved + unsaved, held, in_flight, overrun
end

local function raise(buckets, amount)
  local at = string.format('%d', second)
  if amount > 0 then buckets[at] = (buckets[at] or 0) + amount end
end

local function decide(hash, mine, question)
  local requests, tokens, spent, held, in_flight, overrun = add_up(hash, question.since)
  local verdicts, refused = {}, false
  for i, ask in ipairs(question.asks) do
    local input_tokens, reserved, hold = ask[1], ask[2], ask[3]
    local fits = (not question.requests or requests < question.requests)
      and (not question.tokens or input_tokens == 0 or tokens + input_tokens <= question.tokens)
      and (not question.usd or hold == cjson.null or spent + math.max(held, in_flight * overrun) < question.usd)
    if fits then
      hold = hold == cjson.null and 0 or hold
      requests, tokens, held, in_flight = requests + 1, tokens + reserved, held + hold, in_flight + 1
      raise(mine.requests, question.requests and 1 or 0)
      raise(mine.tokens, reserved)
      mine.held_usd, mine.in_flight = mine.held_usd + hold, mine.in_flight + 1
    end
    verdicts[i], refused = fits and 1 or 0, refused or not fits
  end
  redis.call('HSET', hash, process, cjson.encode(mine))
  return {verdicts, refused and redis.call('HVALS', hash) or {}}
end

local answers = {}
for i, hash in ipairs(KEYS) do
  local claim, question = ARGV[3 + 2 * i], ARGV[4 + 2 * i]
  redis.call('HSET', hash, process, claim)
  redis.call('EXPIRE', hash, linger)
  if question ~= '' then answers[#answers + 1] = decide(hash, cjson.decode(claim), cjson.decode(question)) end
end
return answers
