add_library(td_standin OBJECT cublaslt.c cudnn.c devices.c graphs.c libraries.c memory.c nvrtc.c
            streams.c threads.c vendor.c)
# A program finds the models of cuBLASLt and cuDNN in itself, by name.
target_link_options(td_standin INTERFACE -rdynamic)
target_link_libraries(td_standin PUBLIC td_cuda)
set_target_properties(td_standin PROPERTIES C_VISIBILITY_PRESET default)
target_compile_definitions(td_standin PRIVATE STANDIN_CACHE="${PROJECT_BINARY_DIR}/standin-cache")
# A tail call would give up the frame that a fiber comes back to.
set_source_files_properties(threads.c PROPERTIES
                            COMPILE_OPTIONS "-fno-sanitize=all;-fno-optimize-sibling-calls")
td_embed(td_standin standin_builtins kernel.h builtins.hpp)

td_add_cuda_module(tensord_cuda_standin td_standin)
# A process that has loaded the real runtime, as PyTorch does, would otherwise get its calls.
target_link_options(tensord_cuda_standin PRIVATE -Wl,-Bsymbolic)
