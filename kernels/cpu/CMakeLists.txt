pkg_check_modules(SLEEF REQUIRED IMPORTED_TARGET sleef)

add_library(td_cpu STATIC cpu.c isa.c map.c pool.c reduce.c resources.c routines.c tile.c walk.c
  shortcut.c loops/complex_functions.c
  routines/attention.c routines/move.c routines/pooling.c routines/product.c routines/product_cut.c
  routines/planes.c routines/product_finish.c
  routines/filter.c routines/radix.c routines/rows.c routines/scan.c routines/search.c
  routines/buckets.c routines/sort.c routines/top.c routines/window.c routines/winograd.c)
target_link_libraries(td_cpu PUBLIC td_backend PRIVATE PkgConfig::SLEEF)
target_compile_options(td_cpu PRIVATE ${TD_OPTIMISE_BUSY})

set(optimise -O3)
if(TD_SANITIZE)
  set(optimise -O1)
  set_source_files_properties(loops/product.c loops/quicksort.c
                              PROPERTIES COMPILE_DEFINITIONS TD_SANITIZED)
endif()

# Compiles the loops for one instruction set. isa.c checks for the same features.
function(td_add_isa name)
  add_library(td_loops_${name} OBJECT
    loops/cast.c loops/complex.c loops/copy.c loops/creation.c loops/filter.c loops/keys.c
    loops/indexed.c loops/quicksort.c loops/scan.c
    loops/activation.c loops/compare.c loops/narrow.c loops/with_scalar.c
    loops/expression.c loops/math.c loops/pick.c loops/product.c loops/reduce.c
    loops/row.c loops/winograd.c)
  target_compile_definitions(td_loops_${name} PRIVATE TD_ISA=${name})
  target_compile_options(td_loops_${name} PRIVATE ${ARGN} ${optimise})
  target_link_libraries(td_loops_${name} PRIVATE PkgConfig::SLEEF)
  target_sources(td_cpu PRIVATE $<TARGET_OBJECTS:td_loops_${name}>)
  set_property(TARGET td_cpu APPEND PROPERTY TD_LEVELS ${name})
endfunction()

td_add_isa(baseline)
# Wider loops would show ThreadSanitizer nothing more.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT TD_SANITIZE MATCHES thread)
  set_source_files_properties(isa.c PROPERTIES COMPILE_DEFINITIONS TD_X86_LEVELS)
  td_add_isa(avx2 -mavx2 -mfma -mf16c)
  td_add_isa(avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma -mf16c
             -mprefer-vector-width=512)
endif()
