# What a release has beside its programs, and the Debian package of it all.
add_subdirectory(man)

set(completions ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES completion/bbctl.bash DESTINATION ${completions} RENAME bbctl)
install(FILES completion/bbctl.bash DESTINATION ${completions} RENAME bbd)
install(FILES completion/bb-sandbox.bash DESTINATION ${completions} RENAME bb-sandbox)

install(FILES ../README.md ../CHANGELOG.md DESTINATION share/doc/cistern)
install(DIRECTORY ../docs DESTINATION share/doc/cistern)

# The numbers that two releases must share if one is to take over the other's running buffers.
set(formats)
foreach(source common/control/socket.hpp common/encoding/record_file.cpp bbd/worker/store/journal.cpp)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${source})
  file(READ ${PROJECT_SOURCE_DIR}/${source} text)
  if(NOT text MATCHES "k(ProtocolVersion|RecordFormat|JournalFormat) = ([0-9]+);")
    message(FATAL_ERROR "${source} no longer defines a format's number; name the file that does here")
  endif()
  list(APPEND formats ${CMAKE_MATCH_2})
endforeach()
list(JOIN formats . formats)

configure_file(package-guard.sh package-guard @ONLY)
configure_file(preinst.sh preinst @ONLY)
install(PROGRAMS ${CMAKE_CURRENT_BINARY_DIR}/package-guard DESTINATION lib/cistern)

add_subdirectory(debian)
