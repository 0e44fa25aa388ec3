-- The job_submit module: refuses a script whose #BB lines are wrong, when it is submitted.
-- It has no grammar of its own, but asks bbctl. conf/job_submit.lua shows how a site calls it.

local cistern = {}

-- This file is PREFIX/share/cistern/cistern.lua. A site may set another path.
cistern.bbctl = debug.getinfo(1, "S").source:match("^@(.*)/[^/]*$") .. "/../../bin/bbctl"

local NO_VAL = 4294967294
-- From slurm_errno.h; Slurm does not give it to Lua.
local ESLURM_INVALID_BURST_BUFFER_REQUEST = 2094

local function shell_quote(text)
  return "'" .. text:gsub("'", "'\\''") .. "'"
end

local function may_have_directives(text)
  return text ~= nil and (text:find("#BB", 1, true) or text:find("#DW", 1, true)) ~= nil
end

local function refuse(message)
  for line in message:gmatch("[^\n]+") do
    slurm.log_user("%s", line)
  end
  return ESLURM_INVALID_BURST_BUFFER_REQUEST
end

-- Returns bbctl's exit status and what it printed. The script goes by file, and the shell sees
-- nothing that a user wrote.
local function check(desc)
  local path = os.tmpname()
  local file = io.open(path, "wb")
  local written = file and file:write(desc.script) and file:close()
  local words = { shell_quote(cistern.bbctl), "check", "--quiet" }
  if desc.array_inx ~= nil and desc.array_inx ~= "" then
    table.insert(words, "--array")
  end
  table.insert(words, "- <" .. shell_quote(path) .. ' 2>&1; echo "$?"')
  local pipe = written and io.popen(table.concat(words, " "))
  local output = pipe and pipe:read("*a") or ""
  if pipe then
    pipe:close()
  end
  os.remove(path)
  local said, status = output:match("^(.-)(%d+)\n$")
  return tonumber(status), said
end

function cistern.job_submit(desc, _, _)
  if may_have_directives(desc.burst_buffer) then
    return refuse("cistern: directives are read from a batch script alone; move these into one")
  end
  if not may_have_directives(desc.script) then
    return slurm.SUCCESS
  end
  local status, said = check(desc)
  if status == 1 then
    return refuse(said)
  end
  if status ~= 0 then
    -- The site's fault, not the user's. The directives are checked again when the job starts.
    slurm.log_error("cistern: cannot run %s: %s", cistern.bbctl, said or "no temporary file")
    return slurm.SUCCESS
  end
  local heterogeneous = desc.het_job_offset ~= nil and desc.het_job_offset ~= NO_VAL
  if heterogeneous and ("\n" .. desc.script):find("\n%s*#[BD][BW]%s") then
    return refuse("cistern: a heterogeneous job cannot have a buffer; submit its parts as one job")
  end
  for note in said:gmatch("[^\n]+") do
    slurm.log_user("%s", note)
  end
  return slurm.SUCCESS
end

function cistern.job_modify(desc, _, _, _)
  if may_have_directives(desc.burst_buffer) then
    return refuse("cistern: a job's directives cannot be changed; submit it again")
  end
  return slurm.SUCCESS
end

return cistern
