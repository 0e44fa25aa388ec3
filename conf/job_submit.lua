-- A job_submit.lua, beside slurm.conf. A site that has its own ends its two functions as these end.

local cistern = dofile("/usr/local/share/cistern/cistern.lua")

function slurm_job_submit(desc, parts, uid)
  return cistern.job_submit(desc, parts, uid)
end

function slurm_job_modify(desc, record, parts, uid)
  return cistern.job_modify(desc, record, parts, uid)
end
