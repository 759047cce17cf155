# Writes the C file OUTPUT, which has the bytes of INPUT as NAME and their number as NAME_bytes.
file(READ ${INPUT} digits HEX)
string(REGEX REPLACE "(..)" "0x\\1," bytes ${digits})
file(WRITE ${OUTPUT} "#include <stddef.h>\nconst unsigned char ${NAME}[] = {${bytes}};\n"
                     "const size_t ${NAME}_bytes = sizeof ${NAME};\n")
