/* The server program on this host. The system's loader says which libraries it would get, as it
 * does for ldd, and those very files are then asked for their versions. */
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/cli/doctor/doctor.h"
#include "client/cli/json.h"
#include "client/cli/options.h"
#include "client/cli/process.h"

#define PROGRAM "tensorpostd"

enum { OTHER_RELEASES = 3 }; /* how far from a missing library's release another is looked for */

/* Beside this command, or else on the PATH. NULL if there is none. */
static const char *find_program(void) {
    if (option_is_set(OPTION_SERVER_PROGRAM))
        return option_text(OPTION_SERVER_PROGRAM, "");
    char self[PATH_MAX] = "";
    char *slash = readlink("/proc/self/exe", self, sizeof self - 1) > 0 ? strrchr(self, '/') : NULL;
    const char *path = getenv("PATH");
    const char *folders =
        printed("%.*s:%s", slash ? (int)(slash - self) : 0, self, path ? path : "");
    for (size_t length; *folders; folders += length + (folders[length] == ':')) {
        length = strcspn(folders, ":");
        const char *program = printed("%.*s/" PROGRAM, (int)length, folders);
        if (folders[0] == '/' && access(program, X_OK) == 0)
            return program;
    }
    return NULL;
}

/* What the loader prints; NULL if the program cannot be started. A script or a static program does
 * run, so it is only asked for its version. */
static char *trace(const char *program) {
    int ends[2];
    posix_spawn_file_actions_t actions;
    if (pipe2(ends, O_CLOEXEC) != 0 || posix_spawn_file_actions_init(&actions) != 0)
        return NULL;
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
    setenv("LD_TRACE_LOADED_OBJECTS", "1", 1);
    pid_t child;
    int code = posix_spawn(&child, program, &actions, NULL,
                           (char *[]){(char *)program, "--version", NULL}, environ);
    unsetenv("LD_TRACE_LOADED_OBJECTS");
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    Text text = {0};
    char block[4096];
    for (ssize_t count; code == 0 && (count = read(ends[0], block, sizeof block)) > 0;)
        text_append(&text, block, (size_t)count);
    close(ends[0]);
    if (code == 0)
        waitpid(child, NULL, 0);
    return code == 0 ? own_text(&text) : NULL;
}

/* Each library's path by its name, from lines like "libz.so.1 => /lib/libz.so.1 (0x7f)". One that
 * is not found has "". */
static json_t *libraries_in(char *lines) {
    json_t *libraries = own_json(json_object());
    for (char *rest, *line = strtok_r(lines, "\n", &rest); line;
         line = strtok_r(NULL, "\n", &rest)) {
        char *arrow = strstr(line, " => ");
        if (!arrow) {
            if (strstr(line, "not found"))
                finding(VERDICT_PROBLEM, "library",
                        "Use a package for this system's release, or build the server here.",
                        "a library is older than the server needs: %s", line);
            continue;
        }
        *arrow = '\0';
        char *path = arrow + strlen(" => "), *address = strstr(path, " (0x");
        path[address ? address - path : 0] = '\0';
        json_object_set_new(libraries, line + strspn(line, "\t "), json_of_text(path));
    }
    return libraries;
}

/* The number that ends "libcudart.so.13". */
static int release_of(const char *name) {
    const char *ending = strstr(name, ".so.");
    return ending ? (int)strtol(ending + strlen(".so."), NULL, 10) : 0;
}

static bool is_library(const char *name, const char *stem) {
    return strncmp(name, stem, strlen(stem)) == 0 && strncmp(name + strlen(stem), ".so", 3) == 0;
}

static int needed_cuda(json_t *libraries) {
    const char *name;
    json_t *path;
    json_object_foreach (libraries, name, path) {
        if (is_library(name, "libcudart"))
            return release_of(name);
    }
    return 0;
}

static const char *package_of(const char *name, int cuda) {
    if (is_library(name, "libcudnn"))
        return printed("cuDNN %d for CUDA %d", release_of(name), cuda);
    if (is_library(name, "libnccl"))
        return printed("NCCL for CUDA %d", cuda);
    bool is_toolkit = (strncmp(name, "libcu", 5) == 0 && !is_library(name, "libcurl")) ||
                      strncmp(name, "libnv", 5) == 0;
    return is_toolkit && cuda ? printed("the libraries of CUDA %d", cuda)
                              : "the package that has it";
}

static void explain_missing(const char *name, int cuda) {
    int release = release_of(name);
    const char *other = NULL;
    for (int i = release + OTHER_RELEASES; release > 0 && !other && i >= release - OTHER_RELEASES;
         i--) {
        const char *tried = printed("%.*s.so.%d", (int)(strstr(name, ".so.") - name), name, i);
        other = i != release && dlopen(tried, RTLD_LAZY) ? tried : NULL;
    }
    finding(VERDICT_PROBLEM, "library",
            printed("Install %s, or add its folder to LD_LIBRARY_PATH.", package_of(name, cuda)),
            "the server needs %s, which is not found%s", name,
            other ? printed("; this host has %s instead", other) : "");
}

static void check_cudnn(void *library, const char *path, int cuda) {
    size_t (*version)(void) = dlsym(library, "cudnnGetVersion");
    size_t (*built_for)(void) = dlsym(library, "cudnnGetCudartVersion");
    if (!version || !built_for)
        return;
    const char *release =
        printed("cuDNN %zu.%zu.%zu", version() / 10000, version() / 100 % 100, version() % 100);
    /* Its builds for each CUDA have the same file name, so the loader takes either. */
    if (built_for() / 1000 != (size_t)cuda)
        finding(
            VERDICT_PROBLEM, "cudnn",
            printed("Install cuDNN 9 for CUDA %d, ahead of this one on the library path.", cuda),
            "%s in %s is built for CUDA %zu, and the server for CUDA %d", release, path,
            built_for() / 1000, cuda);
    else
        finding(VERDICT_OK, "cudnn", NULL, "%s, in %s", release, path);
}

static void check_nvrtc(void *library, const char *path, int driver) {
    int (*version)(int *, int *) = dlsym(library, "nvrtcVersion");
    int major = 0, minor = 0;
    if (!version || version(&major, &minor) != 0)
        return;
    /* It loads this at its first compilation, so the loader does not miss it. */
    const char *builtins = printed("libnvrtc-builtins.so.%d.%d", major, minor);
    const char *slash = strrchr(path, '/');
    const char *beside = printed("%.*s/%s", slash ? (int)(slash - path) : 0, path, builtins);
    if (access(beside, R_OK) != 0 && !dlopen(builtins, RTLD_LAZY))
        finding(VERDICT_PROBLEM, "toolkit", "Install both from one release of the toolkit.",
                "NVRTC %d.%d, in %s, lacks its %s", major, minor, path, builtins);
    else if (driver / 1000 == major && driver % 1000 / 10 < minor)
        finding(VERDICT_NOTE, "toolkit",
                "That works, unless the GPU is newer than the code in the server. Then upgrade the "
                "driver.",
                "the toolkit, CUDA %d.%d, is newer than the driver", major, minor);
    else
        finding(VERDICT_OK, "toolkit", NULL, "NVRTC of CUDA %d.%d, in %s", major, minor, path);
}

static void check_library(const char *name, const char *path, int cuda, int driver) {
    bool is_cudnn = is_library(name, "libcudnn");
    if (!is_cudnn && !is_library(name, "libnvrtc"))
        return;
    void *library = dlopen(path, RTLD_LAZY);
    if (!library)
        finding(VERDICT_PROBLEM, "library", "Install it again.", "%s does not load: %s", name,
                dlerror());
    else if (is_cudnn)
        check_cudnn(library, path, cuda);
    else
        check_nvrtc(library, path, driver);
}

static void check_libraries(const char *program, json_t *libraries) {
    int cuda = needed_cuda(libraries);
    finding(VERDICT_OK, "program", NULL, "%s is built for %s", program,
            cuda ? printed("CUDA %d", cuda) : "the CPU alone");
    int driver = doctor_driver(cuda);
    if (driver && !cuda)
        finding(VERDICT_NOTE, "program", "Install the server's CUDA build to use the GPU.",
                "this host has NVIDIA's driver, which that build does not use");
    const char *name;
    json_t *path;
    bool has_all = true;
    json_object_foreach (libraries, name, path) {
        has_all &= json_string_length(path) > 0;
        if (json_string_length(path) == 0)
            explain_missing(name, cuda);
        else
            check_library(name, json_string_value(path), cuda, driver);
    }
    if (has_all)
        finding(VERDICT_OK, "library", NULL, "all %zu libraries that it needs are found",
                json_object_size(libraries));
}

void doctor_host(void) {
    const char *program = find_program();
    if (!program) {
        finding(VERDICT_OK, "program", NULL,
                "there is no " PROGRAM " here; a client needs no driver or toolkit");
        doctor_driver(0);
        return;
    }
    char *lines = trace(program);
    const char *complaint = lines ? strstr(lines, "error while loading shared libraries") : NULL;
    if (!lines)
        finding(VERDICT_PROBLEM, "program",
                "Check the path, and that it is a program for this machine.",
                "%s cannot be started", program);
    else if (complaint)
        finding(VERDICT_PROBLEM, "library",
                "That file is damaged, or for another machine. Install it again.", "%s: %.*s",
                program, (int)strcspn(complaint, "\n"), complaint);
    else
        check_libraries(program, libraries_in(lines));
}
