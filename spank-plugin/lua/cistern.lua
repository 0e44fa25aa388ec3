-- The job_submit module. It refuses a wrong or impossible request for a buffer. To a valid one it
-- adds a GRES, and the #CISTERN_JOB line that makes Slurm's burst buffer plugin take the job. It
-- also makes a dependency wait for the stage-out. conf/job_submit.lua shows how to call it.

local here = debug.getinfo(1, "S").source:match("^@(.*)/[^/]*$")
local bbctl = dofile(here .. "/bbctl.lua")

local cistern = { bbctl = bbctl.path }

local NO_VAL, NO_VAL16 = 4294967294, 65534
local MAX_BURST_BUFFER_BYTES = 8192
local MAX_DEPENDENCY_BYTES = 128 * 1024
-- From slurm_errno.h; Slurm does not give them to Lua.
local ESLURM_INVALID_NODE_COUNT = 2006
local ESLURM_INVALID_GRES = 2072
local ESLURM_INVALID_BURST_BUFFER_REQUEST = 2094

local function given(number, unset)
  return number ~= nil and number ~= unset and number > 0 and number or nil
end

local function may_have_directives(text)
  return text ~= nil and (text:find("#[BDbd][BWbw]") or text:find("#CISTERN", 1, true)) ~= nil
end

-- Returns a variable that the SPANK plugin has set where the job was submitted, or "".
local function sent_with(desc, name)
  for _, entry in pairs(desc.spank_job_env or {}) do
    local value = entry:match("^" .. name .. "=(.*)")
    if value then
      return value
    end
  end
  return ""
end

-- Keeps a dependent job pending, and off the nodes, until the others have staged out. For a job
-- with no buffer, afterburstbuffer is met when it ends. What Slurm cannot express so, such as
-- singleton, aftercorr or a list with "?", is waited for when the job starts.
local function depend_on_stage_out(desc)
  local text = desc.dependency or ""
  if text:find("?", 1, true) or text:lower():find("afterburstbuffer", 1, true) then
    return
  end
  local jobs = {}
  for entry in text:lower():gmatch("[^,]+") do
    local kind, list = entry:match("^(%a+)(:[%d_:*]+)$")
    if kind == "afterok" or kind == "afterany" then
      table.insert(jobs, list)
    end
  end
  local longer = text .. ",afterburstbuffer" .. table.concat(jobs)
  if #jobs > 0 and #longer <= MAX_DEPENDENCY_BYTES then
    desc.dependency = longer
  end
end

-- Returns the job's submission info as a line for its script, or nil. Only a prolog would see the
-- variable, and the burst buffer plugin starts a buffer before any prolog.
local function submission_info_line(desc)
  local info = sent_with(desc, "CISTERN_ORIGIN"):match("^[%w_:,?+* ]+$")
  if info and (desc.script or #info < MAX_BURST_BUFFER_BYTES / 2) then
    return "#CISTERN_JOB from " .. info
  end
  return nil
end

local function fewest_nodes(desc)
  local tasks, each = given(desc.num_tasks, NO_VAL), given(desc.ntasks_per_node, NO_VAL16)
  return given(desc.min_nodes, NO_VAL) or (tasks and each and math.ceil(tasks / each)) or 1
end

-- Splits a tres_per_node into two lists: Cistern's entries, and the others.
local function split_gres(text)
  local ours, others = {}, {}
  for entry in (text or ""):gmatch("[^,]+") do
    if entry:lower() ~= "none" then
      table.insert((entry:gsub("^gres[:/]", "")):find("^cistern") and ours or others, entry)
    end
  end
  return ours, others
end

local function set_gres(desc, entry)
  local _, entries = split_gres(desc.tres_per_node)
  table.insert(entries, entry)
  desc.tres_per_node = table.concat(entries, ",")
end

local function refuse(message)
  for line in message:gmatch("[^\n]+") do
    slurm.log_user("%s", line)
  end
  return ESLURM_INVALID_BURST_BUFFER_REQUEST
end

function cistern.job_submit(desc, _, uid)
  depend_on_stage_out(desc)
  local options, text = sent_with(desc, "CISTERN_OPTIONS"), desc.burst_buffer or ""
  if options == "" and text == "" and not may_have_directives(desc.script) then
    return slurm.SUCCESS
  end
  local arguments = { "submit", string.format("--nodes=%d", fewest_nodes(desc)) }
  if (desc.array_inx or "") ~= "" then
    table.insert(arguments, "--array")
  end
  if (desc.het_job_offset or NO_VAL) ~= NO_VAL then
    table.insert(arguments, "--heterogeneous")
  end
  -- A script that submits itself again has the options of its last submission.
  if desc.script and desc.script:gsub("\n#CISTERN_JOB", ""):find("\n#CISTERN") then
    desc.script = desc.script:gsub("\n#CISTERN[^\n]*", "")
  end
  bbctl.path = cistern.bbctl
  local status, reply = bbctl.run(arguments, options .. "\0" .. text .. "\0" .. (desc.script or ""))
  if status == 1 then
    return refuse(reply)
  end
  if status ~= 0 then
    -- The site's fault, not the user's. The request is checked again when the job starts.
    slurm.log_error("cistern: %s", reply)
    return slurm.SUCCESS
  end

  local carried = {}
  for kind, value in reply:gmatch("(%a+) ([^\n]*)\n") do
    if kind == "note" then
      slurm.log_user("cistern: note: %s", value)
    elseif kind == "gres" then
      set_gres(desc, (bbctl.slurm_release < 2311 and "gres:" or "gres/") .. value)
    elseif kind == "carry" then
      table.insert(carried, value)
    end
  end
  -- The burst buffer plugin refuses root, whose buffer is therefore left to the prolog.
  local owner = desc.user_id ~= NO_VAL and desc.user_id or uid
  if #carried == 0 or owner == 0 then
    return slurm.SUCCESS
  end
  table.insert(carried, submission_info_line(desc))
  local first_line, rest = (desc.script or ""):match("^([^\n]*)(\n.*)")
  if first_line then
    desc.burst_buffer = carried[1]
    carried[1] = first_line
    desc.script = table.concat(carried, "\n") .. rest:gsub("\n#CISTERN[^\n]*", "")
  elseif #table.concat(carried, "\n") <= MAX_BURST_BUFFER_BYTES then
    desc.burst_buffer = table.concat(carried, "\n")
  else
    return refuse("cistern: Slurm takes 8 KiB of directives for such a job; use a list, or sbatch")
  end
  return slurm.SUCCESS
end

-- Slurm shows no message from here before 23.02, so each refusal has its own code.
function cistern.job_modify(desc, record, _, _)
  depend_on_stage_out(desc)
  local text = desc.burst_buffer
  if text and (may_have_directives(text) or may_have_directives(record.burst_buffer)) then
    return ESLURM_INVALID_BURST_BUFFER_REQUEST
  end
  local reserved = split_gres(record.tres_per_node)[1]
  if not reserved then
    return slurm.SUCCESS
  end
  -- With fewer nodes, each would need more space than the GRES has reserved.
  if (desc.min_nodes or NO_VAL) < record.min_nodes then
    return ESLURM_INVALID_NODE_COUNT
  end
  if desc.tres_per_node then
    for _, entry in ipairs((split_gres(desc.tres_per_node))) do
      if entry:match("cistern.*") ~= reserved:match("cistern.*") then
        return ESLURM_INVALID_GRES
      end
    end
    set_gres(desc, reserved)
  end
  return slurm.SUCCESS
end

return cistern
