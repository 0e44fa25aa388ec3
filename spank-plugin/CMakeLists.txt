# Slurm supplies the spank_* functions when it loads the plugin.
add_library(spank_bb MODULE
  allocation.cpp command_line.cpp job_container.cpp node_hooks.cpp submission_info.cpp plugin.cpp
  step_gres.cpp submission.cpp)
set_target_properties(spank_bb PROPERTIES PREFIX "" CXX_VISIBILITY_PRESET default)
target_link_libraries(spank_bb PRIVATE Slurm::headers ${CMAKE_DL_LIBS} Threads::Threads)
if(SANITIZED) # Slurm's programs cannot load a sanitizer, so the plugin gets a plain copy of common/.
  get_target_property(sources cistern_common SOURCES)
  get_target_property(libraries cistern_common LINK_LIBRARIES)
  list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/common/)
  target_sources(spank_bb PRIVATE ${sources})
  target_compile_definitions(spank_bb PRIVATE CISTERN_SLURM_BINDIR="${SLURM_BINDIR}")
  target_include_directories(spank_bb PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(spank_bb PRIVATE ${libraries})
  target_compile_options(spank_bb PRIVATE -O0 -fno-sanitize=all)
  target_link_options(spank_bb PRIVATE -fno-sanitize=all)
else()
  target_link_libraries(spank_bb PRIVATE cistern_common)
endif()
target_link_options(spank_bb PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

add_library(hook_pipes MODULE hook_pipes.c)
set_target_properties(hook_pipes PROPERTIES PREFIX "")
target_compile_definitions(hook_pipes PRIVATE _DEFAULT_SOURCE)
target_compile_options(hook_pipes PRIVATE -fno-sanitize=all)
target_link_options(hook_pipes PRIVATE -fno-sanitize=all)

# bb-sandbox and the Lua adapters find these from bin/, so their places do not vary.
install(TARGETS spank_bb hook_pipes LIBRARY DESTINATION lib/cistern)
file(CONFIGURE OUTPUT release.lua CONTENT "return ${SLURM_RELEASE}\n")
install(FILES lua/bbctl.lua lua/cistern.lua lua/staging.lua ${CMAKE_CURRENT_BINARY_DIR}/release.lua
  DESTINATION share/cistern)
