add_executable(ckpt_bench main.cpp peers.cpp plain_files.cpp)
target_include_directories(ckpt_bench PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(ckpt_bench PRIVATE Cistern::ckpt CLI11::CLI11 fmt::fmt ${CMAKE_DL_LIBS})

add_executable(fs_bench files/main.cpp files/raw_rma.cpp)
target_link_libraries(fs_bench PRIVATE cistern_fabric CLI11::CLI11 MPI::MPI_CXX)

add_executable(epoch_bench epoch.cpp)

add_executable(null_server files/null_server.cpp)
target_link_libraries(null_server PRIVATE PkgConfig::FUSE)

add_executable(ai_bench ai/main.cpp ai/samples.cpp ai/training.cpp plain_files.cpp)
target_link_libraries(ai_bench PRIVATE cistern_common Cistern::ckpt CLI11::CLI11)

set(name "benchmarks: their headlines are found and charted")
add_test(NAME ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
  COMMAND sh -c "\"$(tests/find-python.sh)\" -B -m pytest -q -p no:cacheprovider tests/bench/headline")
set_tests_properties(${name} PROPERTIES LABELS unit)
