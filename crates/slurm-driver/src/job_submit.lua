-- Makes each job ask for one licence for each GPU, so that a reservation of licences keeps GPUs.
-- A job that names no type takes those of every type, until Rota sees which it got.
-- It also holds each person to the access that Rota has given them.

local PREFIX = "rota_gpu_"
-- Slurm's number for "Access/permission denied".
local DENIED = 2002

-- How many of each type a list such as "gres:gpu:a100:2,gres/gpu=1" asks for, with "" for any type.
local function asked(list, times, most)
  for item in (list or ""):gmatch("[^,]+") do
    local rest = item:gsub("^gres[:/]", ""):gsub("=", ":")
    if rest == "gpu" or rest:find("^gpu:") then
      local count = rest:match(":(%d+)$")
      local kind = rest:gsub(":%d+$", ""):sub(5):lower()
      most[kind] = math.max(most[kind] or 0, tonumber(count or 1) * times)
    end
  end
end

-- Slurm marks a number that was not given with one of the highest.
local function number(value)
  if value and value > 0 and value < 65534 then
    return value
  end
end

-- The job's own licences, and those for its GPUs. `field` gives the value of one of the job's fields.
local function licences(field)
  local nodes = number(field("max_nodes")) or number(field("min_nodes")) or 1
  local tasks = number(field("num_tasks")) or nodes * (number(field("ntasks_per_node")) or 1)
  local most, list = {}, {}
  -- With tasks and no count of nodes, Slurm may spread it as thinly as it likes.
  if not (number(field("max_nodes")) or number(field("min_nodes"))) then
    nodes = math.ceil(tasks / (number(field("ntasks_per_node")) or 1))
  end
  local per_gpu = number(field("ntasks_per_gpu")) or number(field("ntasks_per_tres"))
  asked(field("tres_per_job"), 1, most)
  asked(field("tres_per_node"), nodes, most)
  asked(field("tres_per_task"), tasks, most)
  asked(field("tres_per_socket"), nodes * (number(field("sockets_per_node")) or 1), most)
  if per_gpu and next(most) == nil then
    most[""] = math.ceil(tasks / per_gpu)
  end
  for item in (field("licenses") or ""):gmatch("[^,;]+") do
    if item:sub(1, #PREFIX) ~= PREFIX then
      table.insert(list, item)
    end
  end
  for _, card in ipairs(CARDS) do
    local count = (most[card.kind] or 0) + (most[""] or 0)
    -- A job that has its nodes to itself gets every GPU of theirs.
    if field("shared") == 0 then
      count = math.max(count, nodes * card.most_on_a_node)
    end
    if count > 0 then
      table.insert(list, card.licence .. ":" .. math.min(count, card.count))
    end
  end
  return table.concat(list, ",")
end

-- What Rota's file says of this user: "closed", their partitions and the nodes to exclude, or nothing.
local function restriction(uid)
  local file = io.open(RESTRICTIONS)
  local text = file and file:read("*a") or ""
  if file then
    file:close()
  end
  return ("\n" .. text):match("\n" .. math.floor(uid) .. " ([^\n]*)") or ""
end

-- Refuses what is not the user's to use, and keeps the job away from the rest.
local function confine(job, uid, is_new)
  local rule = restriction(uid)
  local own, closed = rule:match("^partitions=(%S*) exclude=(%S*)$")
  if rule == "closed" then
    return "your access has ended or is suspended; run `rota motd` to see who to contact"
  end
  for name in (own ~= "" and own and job.partition or ""):gmatch("[^,]+") do
    if not ("," .. own .. ","):find("," .. name .. ",", 1, true) then
      return "you may use partition " .. own .. ", but not " .. name
    end
  end
  if is_new and own and own ~= "" and not job.partition then
    job.partition = own
  end
  if closed and closed ~= "" and (is_new or job.exc_nodes) then
    job.exc_nodes = (job.exc_nodes or "") == "" and closed or job.exc_nodes .. "," .. closed
  end
end

local function refuse(why)
  slurm.log_user("%s", why)
  return DENIED
end

function slurm_job_submit(job, _, uid)
  local refusal = confine(job, uid, true)
  if refusal then
    return refuse(refusal)
  end
  -- So that it needs the licences of one node only, a job that fits on any one stays there.
  local cpus = (number(job.num_tasks) or 1) * (number(job.cpus_per_task) or 1)
  if job.tres_per_node and cpus <= LEAST_CPUS and not (number(job.min_nodes) or number(job.ntasks_per_node) or job.req_nodes) then
    job.min_nodes, job.max_nodes = 1, 1
  end
  local list = licences(function(name)
    return job[name]
  end)
  if list ~= "" or job.licenses then
    job.licenses = list
  end
  return slurm.SUCCESS
end

-- Otherwise `scontrol update` could take the licences off again, or add GPUs without them.
function slurm_job_modify(change, _, _, uid)
  local resizes = number(change.min_nodes) or number(change.max_nodes) or number(change.num_tasks)
  local regears = change.tres_per_job or change.tres_per_node or change.tres_per_task or change.tres_per_socket
    or number(change.ntasks_per_tres)
  if uid ~= 0 and (change.licenses or regears or resizes or change.shared == 0) then
    return refuse("you can't change a job's GPUs, licences, nodes or tasks here; submit the job again")
  end
  local refusal = confine(change, uid, false)
  return refusal and refuse(refusal) or slurm.SUCCESS
end
