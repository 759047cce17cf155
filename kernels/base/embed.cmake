# cmake -DNAME=symbol -DINPUTS=files -DOUTPUT=file.c -P embed.cmake
# Writes a C string that holds the files one after another, and their size as symbol_bytes.
set(bytes "")
foreach(input IN LISTS INPUTS)
  file(READ ${input} hex HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" hex "${hex}")
  string(REPLACE "\\x0a" "\\n\"\n\"" hex "${hex}")
  string(APPEND bytes "${hex}")
endforeach()
file(WRITE ${OUTPUT} "#include <stddef.h>\nconst char ${NAME}[] =\n\"${bytes}\";\n"
                     "const size_t ${NAME}_bytes = sizeof ${NAME} - 1;\n")
