# Man pages and shell completions, written from what the programs print for --help.
if(TD_SANITIZE)
  return()
elseif(CMAKE_CROSSCOMPILING AND NOT CMAKE_CROSSCOMPILING_EMULATOR)
  message(STATUS "Building without man pages and completions: set CMAKE_CROSSCOMPILING_EMULATOR")
  return()
endif()

function(td_add_manual program section component)
  set(out ${CMAKE_CURRENT_BINARY_DIR}/${program})
  set(scripts generate.sh help.awk man.awk bash.awk zsh.awk fish.awk ${program}.roff)
  add_custom_command(
    OUTPUT ${out}.${section} ${out}.bash ${out}.zsh ${out}.fish
    COMMAND sh ${CMAKE_CURRENT_SOURCE_DIR}/generate.sh ${program} ${section} ${PROJECT_VERSION}
            ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:${program}>
    DEPENDS ${program} ${scripts} VERBATIM)
  add_custom_target(${program}_manual ALL DEPENDS ${out}.${section})

  # A build of the programs alone can still be installed.
  set(options COMPONENT ${component} OPTIONAL)
  set(data ${CMAKE_INSTALL_DATADIR})
  install(FILES ${out}.${section} DESTINATION ${CMAKE_INSTALL_MANDIR}/man${section} ${options})
  install(FILES ${out}.bash DESTINATION ${data}/bash-completion/completions RENAME ${program} ${options})
  install(FILES ${out}.zsh DESTINATION ${data}/zsh/site-functions RENAME _${program} ${options})
  install(FILES ${out}.fish DESTINATION ${data}/fish/vendor_completions.d ${options})
endfunction()

td_add_manual(tensord 8 server)
td_add_manual(tensorctl 1 cli)
