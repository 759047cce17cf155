# CPack runs this between installing the components and packing them.
if(NOT CPACK_GENERATOR STREQUAL DEB)
  return()
endif()
set(deploy ${CMAKE_CURRENT_LIST_DIR}/..)

function(add_file source destination)
  configure_file(${deploy}/${source} ${root}/${destination} @ONLY NO_SOURCE_PERMISSIONS)
endfunction()

function(compress)
  execute_process(COMMAND gzip -9n ${ARGN} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

# Debian's zsh has a folder of its own for packages.
function(settle_manual program)
  file(GLOB page ${root}/usr/share/man/*/${program}.*)
  if(NOT page)
    message(FATAL_ERROR "${program} has no man page: build the target ${program}_manual")
  endif()
  compress(${page})
  file(RENAME ${root}/usr/share/zsh/site-functions ${root}/usr/share/zsh/vendor-completions)
endfunction()

string(TIMESTAMP date "%a, %d %b %Y %H:%M:%S +0000" UTC)
foreach(component ${CPACK_COMPONENTS_ALL})
  set(root ${CPACK_TEMPORARY_DIRECTORY}/${component})
  string(TOUPPER ${component} upper)
  set(doc usr/share/doc/${CPACK_DEBIAN_${upper}_PACKAGE_NAME})
  add_file(debian/copyright ${doc}/copyright)
  add_file(debian/changelog.in ${doc}/changelog)
  compress(${root}/${doc}/changelog)

  # The system's loader finds every library, and no folder of the build's host is searched.
  file(GLOB_RECURSE binaries ${root}/usr/bin/* ${root}/*.so ${root}/*.so.*)
  foreach(binary ${binaries})
    if(NOT IS_SYMLINK ${binary})
      file(RPATH_REMOVE FILE ${binary})
    endif()
  endforeach()

  if(component STREQUAL server)
    settle_manual(tensord)
    add_file(tensord.yaml etc/tensord/tensord.yaml)
    add_file(systemd/tensord.service usr/lib/systemd/system/tensord.service)
  elseif(component STREQUAL cli)
    settle_manual(tensorctl)
  elseif(component STREQUAL cuda)
    add_file(systemd/cuda.conf usr/lib/systemd/system/tensord.service.d/cuda.conf)
  endif()

  # Whatever the umask is.
  execute_process(COMMAND chmod -R u+w,go=u,go-w ${root} COMMAND_ERROR_IS_FATAL ANY)
endforeach()
