# Configuration files are installed as samples, so installing never overwrites a site's own.
set(samples bbd.toml burst_buffer.conf burst_buffer.lua cistern.rules.yml job_submit.lua plugstack.conf slurm.conf)
set(units bbd.service bbd-coordinator.service cistern-metrics.service cistern-metrics.timer)

# Installs files that mention /usr/local, and puts the real prefix in its place. That is done at
# install time, because `cmake --install --prefix` may change the prefix.
function(install_with_prefix destination)
  install(FILES ${ARGN} DESTINATION ${destination})
  list(TRANSFORM ARGN PREPEND ${destination}/)
  install(CODE "set(files ${ARGN})" CODE [[
    get_filename_component(prefix "${CMAKE_INSTALL_PREFIX}" ABSOLUTE)
    foreach(file IN LISTS files)
      file(READ "$ENV{DESTDIR}${prefix}/${file}" text)
      string(REGEX REPLACE "/usr/local/(bin|lib/cistern|share/cistern)/" "${prefix}/\\1/" text "${text}")
      file(WRITE "$ENV{DESTDIR}${prefix}/${file}" "${text}")
    endforeach()
  ]])
endfunction()

install_with_prefix(share/cistern/conf ${samples})
install_with_prefix(lib/systemd/system ${units})
