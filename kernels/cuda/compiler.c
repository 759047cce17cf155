#include "kernels/cuda/compiler.h"

#include <dlfcn.h>
#include <limits.h>
#include <nvrtc.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/cuda/emit.h"

/* IEEE arithmetic throughout. Expressions need not use all that is declared for them, hence -w. */
#define OPTIONS \
  "--std=c++17", "--fmad=false", "--ftz=false", "--prec-div=true", "--prec-sqrt=true", "-w"

td_status td_digest_extend(const td_digest *start, const void *bytes, size_t size,
                           td_digest *out_digest, td_error *err) {
  EVP_MD_CTX *context = EVP_MD_CTX_new();
  bool hashed = context && EVP_DigestInit_ex(context, EVP_sha256(), NULL) &&
                EVP_DigestUpdate(context, start, sizeof *start) &&
                EVP_DigestUpdate(context, bytes, size) &&
                EVP_DigestFinal_ex(context, out_digest->bytes, NULL);
  EVP_MD_CTX_free(context);
  return hashed ? TD_OK : td_fail(err, TD_INTERNAL, "OpenSSL could not compute a SHA-256");
}

/* NVRTC opens a second library by its bare name, which the loader does not find in a folder that
 * only our own run path names. Once it is loaded, the name is enough. If this fails, the first
 * compilation says so. */
static void load_builtins(int major, int minor) {
  Dl_info library;
  const char *slash;
  if (!dladdr((void *)nvrtcVersion, &library) || !(slash = strrchr(library.dli_fname, '/'))) return;
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%.*s/libnvrtc-builtins.so.%d.%d", (int)(slash - library.dli_fname),
           library.dli_fname, major, minor);
  dlopen(path, RTLD_LAZY | RTLD_LOCAL);
}

/* Machine code also runs on the later GPUs of its own major version. Gives 0 if there is none. */
static int choose_architecture(int sm) {
  int known[128], count = 0, best = 0;
  if (nvrtcGetNumSupportedArchs(&count) != NVRTC_SUCCESS || count > (int)TD_COUNTOF(known) ||
      nvrtcGetSupportedArchs(known) != NVRTC_SUCCESS)
    return 0;
  for (int i = 0; i < count; i++)
    if (known[i] / 10 == sm / 10 && known[i] <= sm) best = TD_MAX(best, known[i]);
  return best;
}

td_status td_cuda_compiler_init(int sm, td_cuda_compiler *out_compiler, td_error *err) {
  int major = 0, minor = 0, architecture = choose_architecture(sm);
  if (nvrtcVersion(&major, &minor) != NVRTC_SUCCESS || !architecture)
    return td_refuse(err, NO_DEVICE,
                     "NVRTC %d.%d cannot compile for compute capability %d.%d; build with a newer "
                     "CUDA toolkit",
                     major, minor, sm / 10, sm % 10);
  load_builtins(major, minor);
  snprintf(out_compiler->architecture, sizeof out_compiler->architecture, "-arch=sm_%d",
           architecture);

  char version[32];
  snprintf(version, sizeof version, "NVRTC %d.%d", major, minor);
  const char *const parts[] = {version, out_compiler->architecture, OPTIONS, td_cuda_prelude};
  td_digest *digest = &out_compiler->digest;
  *digest = (td_digest){0};
  for (size_t i = 0; i < TD_COUNTOF(parts); i++)
    TD_TRY(td_digest_extend(digest, parts[i], strlen(parts[i]), digest, err));
  return TD_OK;
}

/* Fetches one of the things that a program gives as a size and then as bytes. */
static nvrtcResult fetch(nvrtcProgram program, nvrtcResult (*get_size)(nvrtcProgram, size_t *),
                         nvrtcResult (*get)(nvrtcProgram, char *), td_cubin *out) {
  *out = (td_cubin){0};
  nvrtcResult result = get_size(program, &out->size);
  if (result != NVRTC_SUCCESS) return result;
  out->bytes = calloc(out->size + 1, 1);
  return out->bytes ? get(program, out->bytes) : NVRTC_ERROR_OUT_OF_MEMORY;
}

static td_status explain(nvrtcProgram program, nvrtcResult result, td_error *err) {
  if (result == NVRTC_ERROR_OUT_OF_MEMORY)
    return td_refuse(err, OUT_OF_MEMORY, "out of memory while compiling a GPU kernel");
  td_cubin log = {0};
  bool has_log =
      program && fetch(program, nvrtcGetProgramLogSize, nvrtcGetProgramLog, &log) == NVRTC_SUCCESS;
  for (size_t i = 0; has_log && i < log.size; i++)
    if (log.bytes[i] == '\n') log.bytes[i] = ' ';
  td_status status = td_fail(err, TD_INTERNAL, "a GPU kernel did not compile: %s: %.800s",
                             nvrtcGetErrorString(result), has_log ? log.bytes : "no log");
  free(log.bytes);
  return status;
}

td_status td_cuda_compile(const td_cuda_compiler *compiler, const char *text, td_cubin *out_cubin,
                          char **out_ptx, td_error *err) {
  char *source;
  if (asprintf(&source, "%s%s", td_cuda_prelude, text) < 0)
    return td_out_of_memory(err, strlen(td_cuda_prelude) + strlen(text));
  const char *const options[] = {compiler->architecture, OPTIONS};
  nvrtcProgram program = NULL;
  td_cubin cubin = {0}, ptx = {0};
  nvrtcResult result = nvrtcCreateProgram(&program, source, "kernel.cu", 0, NULL, NULL);
  if (result == NVRTC_SUCCESS) result = nvrtcCompileProgram(program, TD_COUNTOF(options), options);
  if (result == NVRTC_SUCCESS) result = fetch(program, nvrtcGetCUBINSize, nvrtcGetCUBIN, &cubin);
  if (result == NVRTC_SUCCESS && out_ptx)
    result = fetch(program, nvrtcGetPTXSize, nvrtcGetPTX, &ptx);
  td_status status = result == NVRTC_SUCCESS ? TD_OK : explain(program, result, err);
  if (program) nvrtcDestroyProgram(&program);
  free(source);
  if (status != TD_OK) {
    free(cubin.bytes);
    free(ptx.bytes);
    return status;
  }
  *out_cubin = cubin;
  if (out_ptx) *out_ptx = ptx.bytes;
  return TD_OK;
}
