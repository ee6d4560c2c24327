#include "api/metrics/process.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "api/metrics/exposition.h"
#include "kernels/core/util.h"

static time_t started;

__attribute__((constructor)) static void note_start(void) {
    started = time(NULL);
}

size_t process_memory(const char *label) {
    FILE *file = fopen("/proc/self/status", "re");
    if (!file)
        return 0;
    size_t bytes = 0;
    for (char line[256]; bytes == 0 && fgets(line, sizeof line, file);) {
        if (strncmp(line, label, strlen(label)) == 0)
            bytes = strtoull(line + strlen(label), NULL, 10) * KIB;
    }
    fclose(file);
    return bytes;
}

static int count_descriptors(void) {
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        return 0;
    int count = -1; /* one is the folder's own */
    for (const struct dirent *entry; (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    closedir(folder);
    return count;
}

void process_write_metrics(Text *text) {
    struct timespec used = {0};
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    struct rlimit files = {0};
    getrlimit(RLIMIT_NOFILE, &files);
    exposition_write(text, "process_cpu_seconds_total", "User and system time.",
                     (double)used.tv_sec + (double)used.tv_nsec / 1e9);
    exposition_write(text, "process_resident_memory_bytes", "Host memory in use.",
                     (double)process_memory("VmRSS:"));
    exposition_write(text, "process_open_fds", "Open file descriptors.", count_descriptors());
    exposition_write(text, "process_max_fds", "The limit on them.", (double)files.rlim_cur);
    exposition_write(text, "process_start_time_seconds", "When it started, in Unix time.",
                     (double)started);
}
