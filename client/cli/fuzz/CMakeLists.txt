add_library(td_fuzz_case STATIC case.c case_read.c case_write.c literals.c)
target_link_libraries(td_fuzz_case PUBLIC td_ops PkgConfig::JANSSON)

add_library(td_fuzz_draw STATIC coverage.c creation_shapes.c
  data.c draft.c draw.c features.c flaws.c
  routine_shapes.c script.c shapes.c typings.c)
td_embed(td_fuzz_draw td_script_prelude prelude/__init__.py prelude/values.py prelude/ops.py
         prelude/routines.py prelude/creation.py prelude/checks.py)
target_link_libraries(td_fuzz_draw PUBLIC td_fuzz_case td_program m)
