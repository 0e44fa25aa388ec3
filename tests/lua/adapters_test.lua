-- The Lua adapters, called as each release of Slurm calls them: adapters_test.lua SHARE RELEASE
--
-- SHARE is the installed share/cistern. job_submit gets the real bbctl, and the hooks that would
-- need a coordinator get one that prints its arguments.

local share, release = arg[1], tonumber(arg[2])
local logged = {}

local function log(format, ...)
  table.insert(logged, string.format(format, ...))
end
_G.slurm = { SUCCESS = 0, ERROR = -1, log_user = log, log_error = log }

local function expect(actual, wanted)
  if actual ~= wanted then
    error(string.format("expected %q, but got %q", tostring(wanted), tostring(actual)), 2)
  end
end

local real_dofile, bbctl = dofile, nil
_G.dofile = function(path)
  if path:find("/release%.lua$") then
    return release
  end
  local module = real_dofile(path)
  bbctl = path:find("/bbctl%.lua$") and module or bbctl
  return module
end

local cistern = dofile(share .. "/cistern.lua")
local gres = release < 2311 and "gres:" or "gres/"
local NO_VAL = 4294967294
local DIRECTIVE = "#DW jobdw capacity=0.5GiB max_mds=2\n"

local desc = {
  script = "#!/bin/sh\n#CISTERN_JOB old\n#CISTERN--bb-capacity=1TB\n" .. DIRECTIVE,
  spank_job_env = { [0] = "CISTERN_OPTIONS=#CISTERN --bb-stage-in=%s'\"$(x)\n" },
  tres_per_node = gres .. "gpu:a100:2," .. gres .. "cistern:1",
  min_nodes = NO_VAL,
  num_tasks = 8.0,
  ntasks_per_node = 3.0,
  user_id = 1000,
}
expect(cistern.job_submit(desc, {}, 1000) ~= slurm.SUCCESS, true)
expect(logged[1]:match("starts no plain variable"), "starts no plain variable")
desc.spank_job_env[0] = "CISTERN_OPTIONS=#CISTERN --bb-stage-in=%s'\"`x`\n"
expect(cistern.job_submit(desc, {}, 1000), slurm.SUCCESS)
expect(desc.tres_per_node, gres .. "gpu:a100:2," .. gres .. "cistern:171")
expect(desc.burst_buffer, "#CISTERN_JOB 170.7 MiB on each node")
expect(desc.script, "#!/bin/sh\n#CISTERN --bb-stage-in=%s'\"`x`\n" .. DIRECTIVE)
expect(logged[#logged], "cistern: note: line 2: max_mds= tunes DataWarp and has no effect here")

local long = { burst_buffer = "capacity=1G" .. string.rep("\n# Why.", 1000), user_id = 1000 }
expect(cistern.job_submit(long, {}, 1000) ~= slurm.SUCCESS, true)
expect(logged[#logged]:match("8 KiB"), "8 KiB")

local other = { script = "#!/bin/sh\n", burst_buffer = "#OTHER plugin", user_id = 1000 }
expect(cistern.job_submit(other, {}, 1000), slurm.SUCCESS)
expect(other.burst_buffer, "#OTHER plugin")
expect(other.tres_per_node, nil)

for given, wanted in pairs({
  ["afterok:1:2_3,after:4,afterany:5"] = ",afterburstbuffer:1:2_3:5",
  ["afterok:1?afterok:2"] = "",
  ["afterok:1,afterburstbuffer:1"] = "",
  ["singleton,afternotok:1"] = "",
}) do
  local dependant = { script = "#!/bin/sh\n", dependency = given }
  expect(cistern.job_submit(dependant, {}, 1000), slurm.SUCCESS)
  expect(dependant.dependency, given .. wanted)
end

local submissions = { ["1 2 afterok:3"] = "#CISTERN_JOB from 1 2 afterok:3\n", ["1 2 \nid"] = "" }
for submission, line in pairs(submissions) do
  local follower = { script = "#!/bin/sh\n#CISTERN_JOB from 9 9 \n" .. DIRECTIVE, user_id = 1000 }
  follower.spank_job_env = { "CISTERN_ORIGIN=" .. submission }
  expect(cistern.job_submit(follower, {}, 1000), slurm.SUCCESS)
  expect(follower.script, "#!/bin/sh\n" .. line .. DIRECTIVE)
end

local record = { tres_per_node = desc.tres_per_node, min_nodes = 3 }
record.burst_buffer = desc.burst_buffer
local change = { tres_per_node = gres .. "gpu:1", min_nodes = NO_VAL }
expect(cistern.job_modify(change, record, {}, 1000), slurm.SUCCESS)
expect(change.tres_per_node, gres .. "gpu:1," .. gres .. "cistern:171")
local lower = { tres_per_node = gres .. "cistern:1" }
for _, refused in ipairs({ lower, { min_nodes = 2 }, { burst_buffer = "" } }) do
  expect(cistern.job_modify(refused, record, {}, 1000) ~= slurm.SUCCESS, true)
end

dofile(share .. "/staging.lua")
bbctl.path = "echo"

-- The arguments of 22.05, to which later releases append.
local hooks = {
  job_process = { "script" },
  setup = { "7", "1000", "100", "(null)", "0", "script" },
  data_in = { "7", "script" },
  real_size = { "7" },
  paths = { "7", "script", "paths" },
  pre_run = { "7", "script" },
  post_run = { "7", "script" },
  data_out = { "7", "script" },
  job_teardown = { "7", "script", "true" },
  pools = {},
}
if release >= 2405 then
  hooks.test_data_in, hooks.test_data_out = hooks.data_in, hooks.data_out
end

local unpack = rawget(table, "unpack") or rawget(_G, "unpack")
local function call(name)
  local arguments = { unpack(hooks[name]) }
  if release >= 2302 and name ~= "pools" then
    local later = { setup = { {} }, job_teardown = { "1000", "100" } }
    for _, argument in ipairs(later[name] or { "1000", "100", {} }) do
      table.insert(arguments, argument)
    end
  end
  return _G["slurm_bb_" .. name](unpack(arguments))
end

for name in pairs(hooks) do
  local answer = { call(name) }
  expect(answer[1], slurm.SUCCESS)
  expect(answer[2], ({ data_out = "slurm data-out 7\n", pools = "slurm pools\n" })[name])
end
if release < 2302 then
  expect(select(2, _G.slurm_bb_get_status("0", "0")), "slurm status\n")
else
  expect(select(2, _G.slurm_bb_get_status("1000", "100", "$(x)")), "slurm status 1000\n")
end

-- A hook that waits keeps the end of its own pipe, and not that of one which it has both ends of.
local function make_pipe()
  local path = os.tmpname()
  os.remove(path)
  os.execute("mkfifo " .. path)
  local both = io.open(path, "r+")
  local reader, writer = io.open(path, "r"), io.open(path, "w")
  both:close()
  os.remove(path)
  return reader, writer
end
local EBADF, ESPIPE = 9, 29
local own_reader, own = make_pipe()
own_reader:close()
local others_reader, others = make_pipe()
call("data_out")
expect(select(3, own:seek()), ESPIPE)
expect(select(3, others:seek()), EBADF)
others:close()
others_reader:close()

-- Without a coordinator only the drain's hook fails, since the drain's outcome is unknown.
bbctl.path = "false"
for name in pairs(hooks) do
  expect(call(name), name == "data_out" and slurm.ERROR or slurm.SUCCESS)
end
