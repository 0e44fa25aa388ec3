std = "min" -- Slurm may be built with any Lua from 5.1 on.
max_line_length = 100
read_globals = { "slurm" }
files["conf/job_submit.lua"] = { globals = { "slurm_job_submit", "slurm_job_modify" } }
