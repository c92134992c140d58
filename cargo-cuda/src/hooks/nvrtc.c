/* Saves each source that a program gives to NVRTC, and has it compiled with line information that names the copy.
   As an auditor of the dynamic loader it sees `dlsym`. As a preloaded library it sees the calls of a linked program. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

typedef int Create(void* program, const char* text, const char* name, int count, const char** headers, const char** names);
typedef int Compile(void* program, int count, const char** options);
static Create* real_create;
static Compile* real_compile;

/* `text` after a `#line` directive, to be freed; or null if it could not be saved. */
static char* saved(const char* text, const char* name) {
    const char *folder = getenv("CARGO_CUDA_HOOK_SOURCES"), *base = name && *name ? basename(name) : "default_program";
    char path[4400], partial[4500], *marked = 0;
    uint64_t hash = 0xcbf29ce484222325;
    if (!folder || !text || strpbrk(folder, "\"\\\n")) return 0;
    if (!strncmp(text, "\xEF\xBB\xBF", 3)) text += 3;
    for (const char* at = text; *at; at++) hash = (hash ^ (uint8_t)*at) * 0x100000001b3;
    int stem = strspn(base, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-");
    snprintf(path, sizeof path, "%s/%.*s-%012lx.cu", folder, stem < 100 ? stem : 100, base, hash >> 16);
    snprintf(partial, sizeof partial, "%s.%ld", path, syscall(SYS_gettid));
    FILE* file = fopen(partial, "we");
    if (!file || (fputs(text, file) < 0) | fclose(file) || rename(partial, path)) return 0;
    return asprintf(&marked, "#line 1 \"%s\"\n%s", path, text) < 0 ? 0 : marked;
}

static int create(void* program, const char* text, const char* name, int count, const char** headers, const char** names) {
    int known = headers && names && count > 0 ? count : 0;
    char *own = saved(text, name), *marked[known + 1];
    const char* given[known + 1];
    for (int at = 0; at < known; at++) given[at] = (marked[at] = saved(headers[at], names[at])) ? marked[at] : headers[at];
    int status = real_create(program, own ? own : text, name, count, known ? given : headers, names);
    for (int at = 0; at < known; at++) free(marked[at]);
    free(own);
    return status;
}

static int compile(void* program, int count, const char** options) {
    static const char* const WITH_LINES[] = {"-lineinfo", "--generate-line-info", "-G", "--device-debug"};
    if (count < 0 || (count && !options)) return real_compile(program, count, options);
    const char* all[count + 1];
    int has_lines = 0;
    for (int at = 0; at < count; at++) {
        all[at] = options[at];
        for (int which = 0; which < 4 && all[at]; which++) has_lines |= !strcmp(all[at], WITH_LINES[which]);
    }
    all[count] = WITH_LINES[0];
    return real_compile(program, count + !has_lines, all);
}

static int is_nvrtc(const char* path) { return !strncmp(basename(path), "libnvrtc", 8) && !strstr(path, "-builtins"); }

unsigned la_version(unsigned version) { return version < LAV_CURRENT ? version : LAV_CURRENT; }

unsigned la_objopen(struct link_map* library, Lmid_t space, uintptr_t* cookie) {
    return is_nvrtc(library->l_name) ? LA_FLG_BINDTO : 0;
}

/* A second NVRTC in the process is left alone. */
uintptr_t la_symbind64(Elf64_Sym* symbol, unsigned index, uintptr_t* from, uintptr_t* to, unsigned* flags, const char* name) {
    void* address = (void*)symbol->st_value;
    if (!strcmp(name, "nvrtcCreateProgram") && (real_create = real_create ? real_create : address) == address) return (uintptr_t)create;
    if (!strcmp(name, "nvrtcCompileProgram") && (real_compile = real_compile ? real_compile : address) == address) return (uintptr_t)compile;
    return symbol->st_value;
}

static int find_nvrtc(struct dl_phdr_info* library, size_t size, void* path) {
    return is_nvrtc(*(const char**)path = library->dlpi_name);
}

/* By `dlsym`, which the auditor sees. */
static void* audited(const char* name) {
    const char* path;
    void* library = dl_iterate_phdr(find_nvrtc, &path) ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : 0;
    return dlsym(library ? library : RTLD_NEXT, name);
}

enum { INTERNAL_ERROR = 11 };

int nvrtcCreateProgram(void* program, const char* text, const char* name, int count, const char** headers, const char** names) {
    Create* next = audited(__func__);
    return next ? next(program, text, name, count, headers, names) : INTERNAL_ERROR;
}

int nvrtcCompileProgram(void* program, int count, const char** options) {
    Compile* next = audited(__func__);
    return next ? next(program, count, options) : INTERNAL_ERROR;
}
