/* Drafts, renames, and every way in which a write can fail. */
#include "client/cli/files/sink.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/cli/process.h"
#include "client/cli/progress.h"
#include "kernels/core/util.h"

static _Noreturn void refuse(const char *path) {
    quit(EXIT_UNWRITTEN, "cannot write %s: %s", path, strerror(errno));
}

static const char *folder_of(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? printed("%.*s", (int)(slash + 1 - path), path) : "./";
}

/* Such a path may lead to a regular file, which the shell has opened. */
static bool is_descriptor(const char *path) {
    return strncmp(path, "/dev/std", 8) == 0 || strncmp(path, "/dev/fd/", 8) == 0 ||
           strncmp(path, "/proc/self/fd/", 14) == 0;
}

const char *sink_name(const char *path) {
    struct stat named, output;
    bool is_output = is_descriptor(path) && stat(path, &named) == 0 &&
                     fstat(STDOUT_FILENO, &output) == 0 && named.st_dev == output.st_dev &&
                     named.st_ino == output.st_ino;
    return is_output ? "-" : path;
}

void sink_check(const char *path) {
    if (strcmp(path, "-") == 0 || access(path, W_OK) == 0)
        return;
    if (errno != ENOENT || access(folder_of(path), W_OK | X_OK) != 0)
        refuse(path);
}

static mode_t usual_mode(void) {
    mode_t mask = umask(0);
    umask(mask);
    return 0666 & ~mask;
}

static void open_draft(Sink *sink, mode_t mode) {
    char *draft = printed("%s.tensorpost-XXXXXX", folder_of(sink->final));
    int descriptor = mkstemp(draft);
    if (descriptor < 0)
        refuse(sink->path);
    sink->draft = draft;
    process_set_draft(draft);
    fchmod(descriptor, mode);
    sink->stream = fdopen(descriptor, "w");
}

Sink sink_open(const char *path, bool follows_links) {
    progress_clear();
    if (strcmp(path, "-") == 0)
        return (Sink){stdout, path};
    Sink sink = {.path = path};
    struct stat about;
    bool exists = (follows_links ? stat : lstat)(path, &about) == 0;
    bool is_regular = exists && S_ISREG(about.st_mode);
    if (follows_links && exists && (!is_regular || is_descriptor(path))) {
        sink.stream = fopen(path, "ae");
    } else {
        char *target = follows_links && exists ? realpath(path, NULL) : NULL;
        sink.final = target ? own(target, free) : path;
        open_draft(&sink, is_regular ? about.st_mode & 0777 : usual_mode());
    }
    if (!sink.stream)
        refuse(path);
    return sink;
}

static void put(const Sink *sink, const char *data, size_t bytes) {
    for (size_t part; bytes > 0; data += part, bytes -= part) {
        process_heed_interrupt();
        part = min_size(bytes, 16 * MIB);
        if (fwrite(data, 1, part, sink->stream) == part)
            continue;
        if (sink->stream == stdout)
            process_flush();
        refuse(sink->path);
    }
}

void sink_write(Sink *sink, const void *data, size_t bytes) {
    if (sink->pending.failed)
        quit(EXIT_UNWRITTEN, "cannot write %s: out of memory", sink->path);
    put(sink, sink->pending.data, sink->pending.length);
    sink->pending.length = 0;
    put(sink, data, bytes);
}

void sink_drain(Sink *sink) {
    if (sink->pending.length >= 64 * KIB || sink->pending.failed)
        sink_write(sink, NULL, 0);
}

void sink_close(Sink *sink) {
    sink_write(sink, NULL, 0);
    text_destroy(&sink->pending);
    if (sink->stream == stdout) {
        process_flush();
        return;
    }
    if (fflush(sink->stream) != 0 || (sink->draft && fsync(fileno(sink->stream)) != 0) ||
        fclose(sink->stream) != 0 || (sink->draft && rename(sink->draft, sink->final) != 0))
        refuse(sink->path);
    process_set_draft(NULL);
}
