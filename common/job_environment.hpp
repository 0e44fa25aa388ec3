// What a job finds under $BB_ROOT, and the variables that point there.
#pragma once

#include <string>
#include <utility>
#include <vector>

namespace cistern {

inline std::string mount_point(const std::string& root) { return root + "/job"; }
inline std::string worker_socket(const std::string& root) { return root + "/worker.sock"; }

inline std::vector<std::pair<std::string, std::string>> job_environment(const std::string& root) {
  return {
      {"BB_ROOT", root},
      {"BB_JOB", mount_point(root)},
      {"DW_JOB_STRIPED", mount_point(root) + "/"},  // DataWarp scripts rely on the slash.
  };
}

}  // namespace cistern
