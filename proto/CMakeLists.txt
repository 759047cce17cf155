pkg_check_modules(PROTOBUF_C REQUIRED IMPORTED_TARGET libprotobuf-c)
find_program(PROTOC protoc REQUIRED)
include(find_grpc.cmake)

# Builds the library TARGET from FILE, a .proto path under ROOT. Its header is FILE with .pb-c.h in
# place of .proto.
function(td_add_proto target root file)
  string(REGEX REPLACE "\\.proto$" "" stem ${file})
  file(MAKE_DIRECTORY ${TD_GENERATED})
  add_custom_command(
    OUTPUT ${TD_GENERATED}/${stem}.pb-c.c ${TD_GENERATED}/${stem}.pb-c.h
    COMMAND ${PROTOC} -I${root} --c_out=${TD_GENERATED} ${root}/${file}
    DEPENDS ${root}/${file})
  add_library(${target} STATIC ${TD_GENERATED}/${stem}.pb-c.c)
  target_link_libraries(${target} PUBLIC PkgConfig::PROTOBUF_C)
endfunction()

td_add_proto(td_proto ${CMAKE_CURRENT_SOURCE_DIR} tensord/v1/compute.proto)
td_add_proto(td_inference_proto ${CMAKE_CURRENT_SOURCE_DIR} inference/v2/inference.proto)

add_subdirectory(wire)
add_subdirectory(json)

install(DIRECTORY inference tensord DESTINATION ${CMAKE_INSTALL_DATADIR}/tensord/proto COMPONENT dev)
add_subdirectory(formats)
add_subdirectory(config)
