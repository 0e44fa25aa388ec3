-- Install this as burst_buffer.lua, in the same directory as slurm.conf.

dofile("/usr/local/share/cistern/staging.lua")
