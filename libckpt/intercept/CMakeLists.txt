# Any program may load it, so it needs nothing but libc, and no sanitizer's runtime.
add_library(cistern_intercept OBJECT calls.c mounts.c next.c ring.c streams.c transfer.c)
set_target_properties(cistern_intercept PROPERTIES C_VISIBILITY_PRESET hidden)
target_include_directories(cistern_intercept PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(cistern_intercept PRIVATE _GNU_SOURCE)
target_compile_options(cistern_intercept PRIVATE -U_FORTIFY_SOURCE -U_FILE_OFFSET_BITS -U_TIME_BITS -fno-sanitize=all)
target_link_libraries(cistern_intercept PUBLIC ${CMAKE_DL_LIBS} Threads::Threads)
# glibc's streams keep pointers into it, so it is never unloaded.
target_link_options(cistern_intercept INTERFACE LINKER:-z,nodelete LINKER:-z,now)

if(CISTERN_SERVICE)
  add_library(intercept MODULE sanitizers.c)
  set_target_properties(intercept PROPERTIES
    OUTPUT_NAME cistern-intercept LINKER_LANGUAGE C LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/cistern)
  target_link_libraries(intercept PRIVATE cistern_intercept)
  target_compile_options(intercept PRIVATE -fno-sanitize=all)
  target_link_options(intercept PRIVATE -fno-sanitize=all)
  add_dependencies(cistern_product intercept)
  # bbd and bbctl find it from bin/, so its place does not vary.
  install(TARGETS intercept LIBRARY DESTINATION lib/cistern)
endif()
