-- Defines the functions of Slurm's burst_buffer/lua plugin. conf/burst_buffer.lua loads it.
--
-- Releases after 22.05 only append arguments, but for slurm_bb_get_status. Nothing can be staged
-- before the job has nodes, so the work is in pre_run and data_out.

local here = debug.getinfo(1, "S").source:match("^@(.*)/[^/]*$")
local bbctl = dofile(here .. "/bbctl.lua")

-- The exit status of `bbctl slurm` which says that this run of the job has ended.
local RUN_IS_OVER = 4

local function nothing_to_do()
  return slurm.SUCCESS
end

slurm_bb_job_process = nothing_to_do
slurm_bb_setup = nothing_to_do
slurm_bb_test_data_in = nothing_to_do
slurm_bb_real_size = nothing_to_do
slurm_bb_paths = nothing_to_do
slurm_bb_post_run = nothing_to_do
slurm_bb_test_data_out = nothing_to_do

-- Runs a command that may wait long, in a process that Slurm has forked for the hook.
local function await(command, job_id)
  local module = here .. "/../../lib/cistern/hook_pipes.so"
  local close_pipes, why_not = package.loadlib(module, "close_pipes_of_other_hooks")
  if close_pipes then
    close_pipes()
  else
    slurm.log_error("%s", why_not)
  end
  return bbctl.run({ command, job_id })
end

-- Runs a command and only logs its failure, since Slurm would requeue or retry and the job's owner
-- would never see why. But pre_run must fail for a job that has been requeued meanwhile, or Slurm
-- never starts that job again.
local function try(command, job_id)
  local status, printed = await(command, job_id)
  if status == RUN_IS_OVER then
    return slurm.ERROR, printed
  elseif status ~= 0 then
    slurm.log_error("%s of job %s: %s", command, job_id, printed)
  end
  return slurm.SUCCESS
end

-- Keeps a job pending while no coordinator answers, or another job has a persistent buffer that it
-- wants.
function slurm_bb_data_in(job_id)
  return try("data-in", job_id)
end

function slurm_bb_pre_run(job_id)
  return try("pre-run", job_id)
end

function slurm_bb_job_teardown(job_id, _, hurry)
  return hurry == "true" and try("teardown", job_id) or slurm.SUCCESS
end

function slurm_bb_data_out(job_id)
  local status, printed = await("data-out", job_id)
  return status == 0 and slurm.SUCCESS or slurm.ERROR, printed
end

-- Were this to fail, Slurm would start no job that has a buffer.
function slurm_bb_pools()
  local status, printed = bbctl.run({ "pools" })
  if status ~= 0 or printed == "" then
    return slurm.SUCCESS
  end
  return slurm.SUCCESS, printed
end

-- 22.05 does not say who asks, and its first argument is whatever that user typed.
function slurm_bb_get_status(uid)
  local arguments = { "status", bbctl.slurm_release >= 2302 and uid or nil }
  local _, printed = bbctl.run(arguments)
  return slurm.SUCCESS, printed
end
