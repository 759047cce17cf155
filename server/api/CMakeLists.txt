set(protos ${PROJECT_SOURCE_DIR}/proto)
td_add_proto(td_health_proto ${protos} grpc/health/v1/health.proto)
td_add_proto(td_reflection_proto ${protos} grpc/reflection/v1/reflection.proto)
td_add_proto(td_outline_proto ${PROJECT_SOURCE_DIR} server/api/outline.proto)

# What reflection serves. Source information carries the comments, which grpcurl shows.
set(described tensord/v1/compute.proto inference/v2/inference.proto grpc/health/v1/health.proto
              grpc/reflection/v1/reflection.proto)
list(TRANSFORM described PREPEND ${protos}/ OUTPUT_VARIABLE described_files)

# Older tools ask for reflection under its first name.
set(older grpc/reflection/v1alpha/reflection.proto)
file(READ ${protos}/grpc/reflection/v1/reflection.proto text)
string(REPLACE "package grpc.reflection.v1" "package grpc.reflection.v1alpha" text "${text}")
file(CONFIGURE OUTPUT ${TD_GENERATED}/${older} CONTENT "${text}" @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
             ${protos}/grpc/reflection/v1/reflection.proto)

add_custom_command(
  OUTPUT descriptors.bin
  COMMAND ${PROTOC} -I${protos} -I${TD_GENERATED} --include_imports --include_source_info
          --descriptor_set_out=descriptors.bin ${described} ${older}
  DEPENDS ${described_files})

add_library(td_api STATIC call.c catalog.c copy.c execution.c get.c health.c inventory.c list_ops.c
                          metrics.c monitoring.c put.c reflection.c request.c resident.c result.c
                          session.c status.c stream.c tensor.c)
td_embed(td_api td_descriptor_set ${CMAKE_CURRENT_BINARY_DIR}/descriptors.bin)
target_link_libraries(td_api PUBLIC td_http td_engine td_rpc td_store td_durable td_model
                      PRIVATE td_proto td_health_proto td_reflection_proto td_outline_proto)
