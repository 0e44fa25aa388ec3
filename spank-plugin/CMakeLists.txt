# Slurm supplies the spank_* functions when it loads the plugin.
add_library(spank_bb MODULE plugin.cpp)
set_target_properties(spank_bb PROPERTIES PREFIX "" CXX_VISIBILITY_PRESET default)
target_link_libraries(spank_bb PRIVATE cistern_common Slurm::headers)
target_link_options(spank_bb PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

# bb-sandbox and the Lua module find these from bin/, so their places do not vary.
install(TARGETS spank_bb LIBRARY DESTINATION lib/cistern)
install(FILES cistern.lua DESTINATION share/cistern)
