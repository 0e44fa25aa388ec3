// Wraps all that differs in libslurm's public interface between the releases that Cistern builds
// on.
#pragma once

#include <slurm/slurm.h>

namespace cistern::coordinator {

#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(26, 5, 0)

/// Returns a job's id in the form that libslurm's calls take.
inline slurm_step_id_t slurm_name_of(uint32_t job) {
  return {.job_id = job, .step_het_comp = NO_VAL, .step_id = NO_VAL};
}
inline uint32_t id_of(const job_info_t& job) { return job.step_id.job_id; }
inline void free_settings(slurm_conf_t* settings) { slurm_free_conf(settings); }

#else

inline uint32_t slurm_name_of(uint32_t job) { return job; }
inline uint32_t id_of(const job_info_t& job) { return job.job_id; }
inline void free_settings(slurm_conf_t* settings) { slurm_free_ctl_conf(settings); }

#endif

}  // namespace cistern::coordinator
