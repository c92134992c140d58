/* The driver loads this into a program. It lists the launches, saves one with all that it uses, or saves the modules. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <elf.h>
#include <limits.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* The few parts of cuda.h and cupti.h that are needed. They are the same in every release. */
typedef struct { int site; const char* function; void* params; int* result; const char* symbol; } Call;
typedef struct { void* context; void* stream; struct { uint32_t id; size_t bytes; const char* cubin; }* module; } Resource;
typedef struct { void* function; unsigned shape[7]; void* stream; void** params; void** extra; } Plain;
typedef struct { unsigned shape[7]; void* stream; uint8_t* attributes; unsigned count; } Config;
typedef struct { Config* config; void* function; void** params; void** extra; } Extended;
enum { DRIVER_API = 1, RESOURCES = 3, MODULE_LOADED = 6, ATTRIBUTE_BYTES = 72, MOST_ARGUMENT_BYTES = 32768 };
/* The most memory of a recording, and the largest allocation in which pointers are looked for. */
static const size_t MOST_BYTES = 2ull << 30, MOST_FOLLOWED_BYTES = 1 << 20;
static const uint32_t LAUNCHES[] = {307, 442, 477, 478, 652, 653};
/* The carveout and the cluster's settings. */
static const int SETTINGS[] = {9, 11, 12, 13, 14, 15};

static void* driver;
static int absent(void) { return 500; }
static void* entry(const char* name) { void* found = dlsym(driver, name); return found ? found : (void*)absent; }
/* Each argument must be a pointer or a `size_t`. */
#define CU(name, ...) ((int (*)(size_t, ...))entry(#name))((size_t)__VA_ARGS__)

typedef struct Module { struct Module* earlier; size_t bytes; char cubin[]; } Module;
typedef struct { size_t address, bytes; const char *kind, *name; } Region;
static const char *folder, *wanted;
static long to_skip;
static Module* modules;
static Region regions[4096];
static size_t region_count, total_bytes;
static const char* trouble;
static FILE *list, *description;
static void* events[2];
static pthread_mutex_t one_launch = PTHREAD_MUTEX_INITIALIZER, module_list = PTHREAD_MUTEX_INITIALIZER;
static __thread int is_inside, is_watching;

static FILE* create(const char* name, size_t number, const char* mode) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, number == SIZE_MAX ? "%s/%s" : "%s/%s-%zu", folder, name, number);
    return fopen(path, mode);
}

static void save(const char* name, size_t number, const void* data, size_t bytes) {
    FILE* file = create(name, number, "we");
    if (!file || (fwrite(data, 1, bytes, file) != bytes) | fclose(file)) trouble = "a file could not be written";
}

static void add(Region region) {
    for (size_t at = 0; at < region_count; at++) if (regions[at].address == region.address && !region.name) return;
    if (region_count == sizeof regions / sizeof *regions) { trouble = "the launch uses over 4,096 allocations"; return; }
    regions[region_count++] = region;
    total_bytes += region.bytes;
}

/* Adds the allocation that each aligned word points into. */
static void follow(const void* data, size_t bytes) {
    for (size_t at = 0, word; at + 8 <= bytes; at += 8) {
        Region found = {0};
        unsigned type = 0, is_managed = 0;
        memcpy(&word, (const char*)data + at, 8);
        if (word >> 32 == 0 || word >> 48 || CU(cuPointerGetAttribute, &type, (size_t)2, word)) continue;
        CU(cuPointerGetAttribute, &is_managed, (size_t)8, word);
        found.kind = is_managed ? "managed" : type == 1 ? "host" : "device";
        if (!CU(cuMemGetAddressRange_v2, &found.address, &found.bytes, word)) add(found);
    }
}

static void save_memory(const char* name, int follows) {
    for (size_t at = 0; at < region_count && !trouble; at++) {
        struct statvfs disk;
        char* data = 0;
        if (total_bytes > MOST_BYTES) trouble = "the launch uses over 2 GiB; choose a smaller input, or another `--launch`";
        else if (follows && !statvfs(folder, &disk) && disk.f_bavail * disk.f_frsize < 2 * total_bytes + (1 << 30)) trouble = "the disk would have under 1 GiB left";
        else if (!(data = malloc(regions[at].bytes)) || CU(cuMemcpy, data, regions[at].address, regions[at].bytes)) trouble = "the launch's memory could not be read";
        else save(name, at, data, regions[at].bytes);
        if (!trouble && follows && regions[at].bytes <= MOST_FOLLOWED_BYTES) follow(data, regions[at].bytes);
        free(data);
    }
}

/* Saves a module if it has the kernel, and adds its variables. */
static void save_module(const Module* module, void* loaded, size_t* count) {
    const Elf64_Ehdr* header = (const void*)module->cubin;
    const Elf64_Shdr* sections = (const void*)(module->cubin + header->e_shoff);
    if (memcmp(header, ELFMAG, SELFMAG) || !memmem(header, module->bytes, wanted, strlen(wanted) + 1)) return;
    save("module", (*count)++, module->cubin, module->bytes);
    for (const Elf64_Shdr* table = sections; table < sections + header->e_shnum; table++) {
        const Elf64_Sym* symbols = (const void*)(module->cubin + table->sh_offset);
        for (size_t at = 0; table->sh_type == SHT_SYMTAB && at < table->sh_size / sizeof *symbols; at++) {
            Region found = {0, 0, "device", module->cubin + sections[table->sh_link].sh_offset + symbols[at].st_name};
            int is_data = ELF64_ST_TYPE(symbols[at].st_info) == STT_OBJECT && symbols[at].st_size && found.name[0] != '$';
            if (is_data && !CU(cuModuleGetGlobal_v2, &found.address, &found.bytes, loaded, found.name)) add(found);
        }
    }
}

static void print_bytes(const char* field, const uint8_t* data, size_t bytes) {
    fprintf(description, "\"%s\":[", field);
    for (size_t at = 0; at < bytes; at++) fprintf(description, "%s%d", at ? "," : "", data[at]);
    fputs("],", description);
}

static void begin_recording(void* function, const Config* config, void** params, void** extra, int is_cooperative) {
    static uint8_t arguments[MOST_ARGUMENT_BYTES];
    size_t offset, bytes, end = 0, count = 0;
    int device = 0, value = 0;
    void* module = 0;
    if (CU(cuCtxSynchronize, 0)) trouble = "an earlier kernel had failed";
    if (entry("cuFuncGetParamInfo") == absent) trouble = "the driver is older than 550";
    fputs("{\"parameters\":[", description);
    for (size_t at = 0; !CU(cuFuncGetParamInfo, function, at, &offset, &bytes) && (end = offset + bytes) <= sizeof arguments; at++) {
        fprintf(description, "%s[%zu,%zu]", at ? "," : "", offset, bytes);
        if (params) memcpy(arguments + offset, params[at], bytes);
    }
    for (; !params && extra && extra[0]; extra += 2) if (extra[0] == (void*)1) memcpy(arguments, extra[1], end);
    fputs("],\"settings\":[", description);
    for (size_t at = 0; at < sizeof SETTINGS / sizeof *SETTINGS; at++, value = 0) {
        CU(cuFuncGetAttribute, &value, (size_t)SETTINGS[at], function);
        fprintf(description, "%s[%d,%d]", at ? "," : "", SETTINGS[at], value);
    }
    const unsigned* shape = config->shape;
    CU(cuCtxGetDevice, &device);
    CU(cuFuncGetAttribute, &value, (size_t)4, function);
    fprintf(description, "],\"device\":%d,\"registers\":%d,\"is_cooperative\":%s,", device, value, is_cooperative ? "true" : "false");
    fprintf(description, "\"shape\":{\"grid\":[%u,%u,%u],\"block\":[%u,%u,%u],\"dynamic_shared\":%u},", shape[0], shape[1], shape[2], shape[3], shape[4], shape[5], shape[6]);
    print_bytes("arguments", arguments, end);
    print_bytes("attributes", config->attributes, config->count * ATTRIBUTE_BYTES);
    CU(cuFuncGetModule, &module, function);
    pthread_mutex_lock(&module_list);
    const Module* newest = modules;
    pthread_mutex_unlock(&module_list);
    for (; newest; newest = newest->earlier) save_module(newest, module, &count);
    follow(arguments, end);
    save_memory("before", 1);
}

static void end_recording(int status) {
    if (status || CU(cuCtxSynchronize, 0)) trouble = "the launch failed in the program";
    save_memory("after", 0);
    fputs("\"regions\":[", description);
    for (const Region* it = regions; it < regions + region_count; it++) {
        fprintf(description, "%s{\"address\":%zu,\"bytes\":%zu,\"kind\":\"%s\"", it > regions ? "," : "", it->address, it->bytes, it->kind);
        fprintf(description, it->name ? ",\"variable\":\"%s\"}" : "}", it->name);
    }
    fputs("]}", description);
    fclose(description);
    if (trouble) save("trouble", SIZE_MAX, trouble, strlen(trouble));
}

static void on_launch(const Call* call, uint32_t id) {
    const Plain* plain = call->params;
    const Extended* extended = id >= 652 ? call->params : 0;
    Config config = extended ? *extended->config : (Config){.stream = plain->stream};
    if (!extended) memcpy(config.shape, plain->shape, sizeof config.shape);
    void *stream = !config.stream && strstr(call->function, "_ptsz") ? (void*)2 : config.stream, *function = 0;
    int is_captured = 0, is_cooperative = id == 477 || id == 478;
    float millis = 0;
    if (call->site == 0) {
        if (!call->symbol || CU(cuStreamIsCapturing, stream, &is_captured) || is_captured) return;
        pthread_mutex_lock(&one_launch);
        is_watching = !wanted || (!strcmp(call->symbol, wanted) && to_skip-- == 0 && (description = create("launch.json", SIZE_MAX, "wxe")));
        if (!is_watching) { pthread_mutex_unlock(&one_launch); return; }
        /* The runtime passes a CUkernel. This also loads it, which would otherwise count as its time. */
        void* given = extended ? extended->function : plain->function;
        if (CU(cuKernelGetFunction, &function, given)) function = given;
        CU(cuFuncLoad, function);
        if (wanted) return begin_recording(function, &config, extended ? extended->params : plain->params, extended ? extended->extra : is_cooperative ? 0 : plain->extra, is_cooperative);
        for (int at = 0; at < 2; at++) CU(cuEventCreate, &events[at], (size_t)0);
        CU(cuEventRecord, events[0], stream);
    } else if (is_watching) {
        if (wanted) end_recording(*call->result);
        else {
            if (!CU(cuEventRecord, events[1], stream) && !CU(cuEventSynchronize, events[1])) CU(cuEventElapsedTime, &millis, events[0], events[1]);
            for (int at = 0; at < 2; at++) CU(cuEventDestroy_v2, events[at]);
            fprintf(list, "%d %ld %s\n", getpid(), *call->result ? 0 : (long)(millis * 1e6), call->symbol);
            fflush(list);
        }
        is_watching = 0;
        pthread_mutex_unlock(&one_launch);
    }
}

static void on_module(const Resource* resource) {
    static _Atomic unsigned count;
    size_t bytes = resource->module->bytes;
    if (!wanted) {
        save("module", (size_t)getpid() << 32 | count++, resource->module->cubin, bytes);
        if (trouble) save("trouble", SIZE_MAX, trouble, strlen(trouble));
        return;
    }
    Module* module = bytes < sizeof(Elf64_Ehdr) ? 0 : malloc(sizeof *module + bytes);
    if (!module) return;
    module->bytes = bytes;
    memcpy(module->cubin, resource->module->cubin, bytes);
    pthread_mutex_lock(&module_list);
    module->earlier = modules;
    modules = module;
    pthread_mutex_unlock(&module_list);
}

static void on_event(void* unused, int domain, uint32_t id, const void* data) {
    if (domain == RESOURCES) return on_module(data);
    if (is_inside++ == 0) on_launch(data, id);
    is_inside--;
}

int InitializeInjection(void) {
    const char *library = getenv("CARGO_CUDA_HOOK_CUPTI"), *skip = getenv("CARGO_CUDA_HOOK_SKIP");
    void *cupti = library ? dlopen(library, RTLD_NOW) : 0, *subscriber;
    int wants_modules = !!getenv("CARGO_CUDA_HOOK_MODULES");
    folder = getenv("CARGO_CUDA_HOOK_FOLDER");
    wanted = getenv("CARGO_CUDA_HOOK_KERNEL");
    to_skip = skip ? atol(skip) : 0;
    driver = dlopen("libcuda.so.1", RTLD_LAZY);
    if (!folder || !(list = create("launches", SIZE_MAX, "ae"))) return 1;
    int (*subscribe)(void**, void*, void*) = cupti ? dlsym(cupti, "cuptiSubscribe") : 0;
    int (*enable)(uint32_t, void*, int, uint32_t) = cupti ? dlsym(cupti, "cuptiEnableCallback") : 0;
    int failed = !subscribe || subscribe(&subscriber, on_event, 0) || ((wanted || wants_modules) && enable(1, subscriber, RESOURCES, MODULE_LOADED));
    for (size_t at = 0; !failed && !wants_modules && at < sizeof LAUNCHES / sizeof *LAUNCHES; at++) failed = enable(1, subscriber, DRIVER_API, LAUNCHES[at]);
    trouble = failed ? "CUPTI could not be started, or another profiler has it" : 0;
    if (trouble) save("trouble", SIZE_MAX, trouble, strlen(trouble));
    return 1;
}
