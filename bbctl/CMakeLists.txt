# What turns traces into a report, which needs no coordinator.
add_library(cistern_report STATIC
  report/analysis.cpp report/curves.cpp report/html.cpp report/json.cpp report/sheets.cpp report/text.cpp
  report/verdict.cpp report/words.cpp output/words.cpp)
target_link_libraries(cistern_report PUBLIC cistern_common nlohmann_json::nlohmann_json)
compile_by_directory(cistern_report)

add_executable(bbctl
  check.cpp checkpoints.cpp dataset.cpp doctor.cpp doctor_node.cpp doctor_slurm.cpp drain.cpp export.cpp
  files.cpp kept_runs.cpp main.cpp meter.cpp metrics.cpp persistent.cpp progress.cpp report.cpp run.cpp signal_relay.cpp site.cpp slurm.cpp
  status.cpp stored.cpp submission.cpp verify.cpp output/tables.cpp
  bench/command.cpp bench/probes.cpp bench/probe.cpp bench/streams.cpp)
target_link_libraries(bbctl PRIVATE
  cistern_ckpt_core cistern_remote cistern_report CLI11::CLI11 nlohmann_json::nlohmann_json Threads::Threads)
compile_by_directory(bbctl)
install(TARGETS bbctl)
