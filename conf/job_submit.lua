-- Install this as job_submit.lua, in the same directory as slurm.conf. If you already have one,
-- copy the dofile line into it, and end its two functions with the return lines below.

local cistern = dofile("/usr/local/share/cistern/cistern.lua")

function slurm_job_submit(desc, parts, uid)
  return cistern.job_submit(desc, parts, uid)
end

function slurm_job_modify(desc, record, parts, uid)
  return cistern.job_modify(desc, record, parts, uid)
end
