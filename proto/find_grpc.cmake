# Defines td_grpc, which is gRPC's core library. Its .pc files are not used, since they lead to
# Abseil's, through which pkgconf 1.8 takes minutes to find its way. Nor are its CMake files, which
# want C++ and every plugin of protoc.
find_path(TD_GRPC_INCLUDE grpc/grpc.h REQUIRED DOC "The folder with gRPC's headers (libgrpc-dev)")
find_library(TD_GRPC_LIBRARY grpc REQUIRED)
find_library(TD_GPR_LIBRARY gpr REQUIRED)

add_library(td_grpc INTERFACE IMPORTED GLOBAL)
target_include_directories(td_grpc INTERFACE ${TD_GRPC_INCLUDE})
target_link_libraries(td_grpc INTERFACE ${TD_GRPC_LIBRARY} ${TD_GPR_LIBRARY})
