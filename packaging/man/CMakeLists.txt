# add_page(NAME.SECTION [SUBJECT]): makes a man page from the template NAME.SECTION.in.
# SUBJECT is the program whose --help goes into the page, or the file whose text does.
function(add_page page)
  set(script ${CMAKE_CURRENT_SOURCE_DIR}/make-page.sh)
  add_custom_command(OUTPUT ${page} DEPENDS ${script} ${page}.in ${ARGN} VERBATIM
    COMMAND ${script} ${CMAKE_CURRENT_SOURCE_DIR}/${page}.in ${page} ${PROJECT_VERSION} ${ARGN})
  target_sources(man_pages PRIVATE ${page})
  string(REGEX MATCH "[0-9]$" section ${page})
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${page} DESTINATION ${CMAKE_INSTALL_MANDIR}/man${section})
endfunction()

add_custom_target(man_pages ALL)
add_dependencies(cistern_product man_pages)
add_page(bbctl.1 $<TARGET_FILE:bbctl>)
add_page(bbd.toml.5 ${PROJECT_SOURCE_DIR}/conf/bbd.toml)
add_page(bbd.8 $<TARGET_FILE:bbd>)
add_page(bb-sandbox.8 ${PROJECT_SOURCE_DIR}/examples/bb-sandbox)
add_page(bb-worker.8)
