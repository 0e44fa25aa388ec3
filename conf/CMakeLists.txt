# Samples only: installing overwrites no file of the site's.
install(FILES bbd.toml bbd.service bbd-coordinator.service job_submit.lua plugstack.conf slurm.conf
  DESTINATION share/cistern/conf)
