add_library(td_expr STATIC expression.c fold.c place.c subscript.c terms.c token.c)
target_link_libraries(td_expr PUBLIC td_ops m)
