add_library(cistern_remote STATIC key_authenticator.cpp remote_tree.cpp tree_server.cpp)
target_link_libraries(cistern_remote PUBLIC cistern_stage PRIVATE PkgConfig::SODIUM)
compile_by_directory(cistern_remote)
