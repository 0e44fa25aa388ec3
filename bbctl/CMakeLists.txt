add_executable(bbctl check.cpp drain.cpp main.cpp progress.cpp run.cpp site.cpp status.cpp submission.cpp)
target_link_libraries(bbctl PRIVATE
  cistern_common CLI11::CLI11 nlohmann_json::nlohmann_json Threads::Threads)
install(TARGETS bbctl)
