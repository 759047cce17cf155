/* NVRTC, played by the host's C++ compiler. Its "cubin" is a size followed by a shared library. */
#include <errno.h>
#include <nvrtc.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "kernels/base/text.h"
#include "kernels/cuda/kernel_cache.h"
#include "tests/gpu/standin/internal.h"

extern const char standin_builtins[];

#define FLAGS                                                                                 \
  "-std=c++17", "-O0", "-w", "-pipe", "-fPIC", "-shared", "-nostdlib", "-fvisibility=hidden", \
      "-ffp-contract=off", "-fno-math-errno", "-fno-strict-aliasing", "-fno-exceptions",      \
      "-fno-asynchronous-unwind-tables", "-fno-stack-protector"

struct _nvrtcProgram {
  td_text source;
  td_cubin library;
  char log[2048];
};

static const int architectures[] = {75, 80, 86, 89, 90, 100, 120};

nvrtcResult nvrtcVersion(int *major, int *minor) {
  /* No real version, so that a folder of cached kernels never mixes the two kinds. */
  *major = 0;
  *minor = 1;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetNumSupportedArchs(int *numArchs) {
  *numArchs = TD_COUNTOF(architectures);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetSupportedArchs(int *supportedArchs) {
  memcpy(supportedArchs, architectures, sizeof architectures);
  return NVRTC_SUCCESS;
}

const char *nvrtcGetErrorString(nvrtcResult result) {
  return result == NVRTC_SUCCESS ? "NVRTC_SUCCESS" : "NVRTC_ERROR";
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram *prog, const char *src, const char *name,
                               int numHeaders, const char *const *headers,
                               const char *const *includeNames) {
  STANDIN_REQUIRE(name && !numHeaders && !headers && !includeNames, "a program has headers");
  if (standin_count_down(&standin.fail_at_call)) return NVRTC_ERROR_OUT_OF_MEMORY;
  *prog = standin_new(sizeof **prog);
  td_text_printf(&(*prog)->source, "%s%sSTANDIN_EXPORT(" TD_CUDA_KERNEL_NAME ")\n",
                 standin_builtins, src);
  STANDIN_REQUIRE(!(*prog)->source.failed, "out of memory");
  standin.objects++;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram *prog) {
  td_text_free(&(*prog)->source);
  free((*prog)->library.bytes);
  free(*prog);
  *prog = NULL;
  standin.objects--;
  return NVRTC_SUCCESS;
}

/* Gives false if it did not compile, with the compiler's first messages in the program's log. */
static bool run_compiler(nvrtcProgram prog, const char *input, const char *output) {
  const char *const command[] = {"c++", FLAGS, input, "-o", output, "-l:libm.so.6", NULL};
  int messages = memfd_create("messages", MFD_CLOEXEC), status;
  posix_spawn_file_actions_t actions;
  pid_t child;
  STANDIN_REQUIRE(
      messages >= 0 && !posix_spawn_file_actions_init(&actions) &&
          !posix_spawn_file_actions_adddup2(&actions, messages, STDERR_FILENO) &&
          !posix_spawnp(&child, command[0], &actions, NULL, (char *const *)command, environ),
      "cannot run c++");
  posix_spawn_file_actions_destroy(&actions);
  while (waitpid(child, &status, 0) < 0) STANDIN_REQUIRE(errno == EINTR, "lost the compiler");
  STANDIN_REQUIRE(pread(messages, prog->log, sizeof prog->log - 1, 0) >= 0, "lost its messages");
  close(messages);
  return status == 0;
}

/* The source of a failure stays for a look. */
static bool build(nvrtcProgram prog) {
  const td_text *source = &prog->source;
  char input[PATH_MAX], output[PATH_MAX + 8];
  snprintf(input, sizeof input, "%s/XXXXXX.cpp", standin_cache_folder());
  int file = mkstemps(input, 4);
  STANDIN_REQUIRE(file >= 0 && write(file, source->data, source->length) == (ssize_t)source->length,
                  "cannot write %s", input);
  close(file);
  snprintf(output, sizeof output, "%s.so", input);
  if (!run_compiler(prog, input, output)) return false;

  struct stat info;
  FILE *built = fopen(output, "rbe");
  STANDIN_REQUIRE(built && fstat(fileno(built), &info) == 0, "cannot open %s", output);
  td_cubin library = {standin_new((size_t)info.st_size), (size_t)info.st_size};
  STANDIN_REQUIRE(fread(library.bytes, library.size, 1, built) == 1, "cannot read %s", output);
  fclose(built);
  unlink(input);
  unlink(output);
  prog->library = library;
  return true;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram prog, int numOptions, const char *const *options) {
  STANDIN_REQUIRE(numOptions && strncmp(options[0], "-arch=sm_", 9) == 0, "that gives no cubin");
  standin.compilations++;
  if (standin.while_compiling) standin.while_compiling();
  if (standin_count_down(&standin.fail_at_call)) {
    snprintf(prog->log, sizeof prog->log, "the test asked\nfor this failure");
    return NVRTC_ERROR_COMPILATION;
  }

  static const char *const flags[] = {FLAGS};
  td_digest key = {0};
  td_error err;
  for (size_t i = 0; i <= TD_COUNTOF(flags); i++) {
    const char *part = i < TD_COUNTOF(flags) ? flags[i] : prog->source.data;
    STANDIN_REQUIRE(td_digest_extend(&key, part, strlen(part), &key, &err) == TD_OK, "%s",
                    err.text);
  }
  /* A new cache checks its size at the first write. That is slow, so one key in 256 does it. */
  td_disk_cache cache;
  td_disk_cache_init(&cache, standin_cache_folder(), TD_GIB);
  if (key.bytes[0]) cache.unchecked = 0;
  if (!td_disk_cache_read(&cache, &key, &prog->library)) {
    if (!build(prog)) return NVRTC_ERROR_COMPILATION;
    td_disk_cache_write(&cache, &key, &prog->library);
  }
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram prog, size_t *cubinSizeRet) {
  *cubinSizeRet = sizeof(size_t) + prog->library.size;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram prog, char *cubin) {
  memcpy(cubin, &prog->library.size, sizeof(size_t));
  memcpy(cubin + sizeof(size_t), prog->library.bytes, prog->library.size);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram prog, size_t *logSizeRet) {
  *logSizeRet = strlen(prog->log) + 1;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram prog, char *log) {
  memcpy(log, prog->log, strlen(prog->log) + 1);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetPTXSize(nvrtcProgram prog, size_t *ptxSizeRet) {
  standin_abort("program %p has no PTX to measure into %p", (void *)prog, (void *)ptxSizeRet);
}

nvrtcResult nvrtcGetPTX(nvrtcProgram prog, char *ptx) {
  standin_abort("program %p has no PTX to copy to %p", (void *)prog, (void *)ptx);
}
