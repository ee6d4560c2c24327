/* Regular files are mapped, so that weights larger than memory can be sent. Pipes are read. */
#include "client/cli/files/read.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "api/formats/utf16.h"
#include "client/cli/options.h"
#include "client/cli/process.h"
#include "client/cli/terminal.h"
#include "kernels/core/util.h"

typedef struct Known {
    struct Known *earlier;
    const char *path;
    File file;
} Known;

bool file_exists(const char *path) {
    return access(path, F_OK) == 0;
}

bool path_ends_with(const char *path, const char *extension) {
    size_t length = strlen(path), ending = strlen(extension);
    return length >= ending && strcasecmp(path + length - ending, extension) == 0;
}

static const char *similar_file(const char *path) {
    const char *slash = strrchr(path, '/');
    const char *folder = printed("%.*s", slash ? (int)(slash + 1 - path) : 0, path);
    DIR *listing = opendir(*folder ? folder : ".");
    if (!listing)
        return "";
    NameSearch search = {.typed = slash ? slash + 1 : path};
    for (struct dirent *entry; (entry = readdir(listing));)
        if (entry->d_name[0] != '.')
            names_offer(&search, printed("%s", entry->d_name));
    closedir(listing);
    return suggestion(&search, folder);
}

static _Noreturn void refuse(const char *name) {
    int cause = errno;
    quit(EXIT_USAGE, "cannot read %s: %s%s", name, strerror(cause),
         cause == ENOENT ? similar_file(name) : "");
}

static void read_stream(int descriptor, File *file) {
    Text text = {0};
    for (ssize_t count = 1; count != 0;) {
        process_heed_interrupt();
        char *room = text_reserve(&text, MIB);
        count = room ? read(descriptor, room, MIB) : 0;
        if (count < 0 && errno != EINTR)
            refuse(file->name);
        text.length += count > 0 ? (size_t)count : 0;
        if (room)
            text.data[text.length] = '\0';
    }
    file->bytes = text.length;
    file->data = own_text(&text);
}

/* The file lies over zeroed pages that are one byte longer, which gives the NUL. */
static bool map(int descriptor, File *file) {
    struct stat about;
    if (fstat(descriptor, &about) != 0 || !S_ISREG(about.st_mode) || (size_t)about.st_size < MIB)
        return false;
    file->bytes = (size_t)about.st_size;
    void *zeros = mmap(NULL, file->bytes + 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    file->data = zeros;
    return zeros != MAP_FAILED && mmap(zeros, file->bytes, PROT_READ, MAP_PRIVATE | MAP_FIXED,
                                       descriptor, 0) != MAP_FAILED;
}

static File read_afresh(const char *path) {
    bool is_input = strcmp(path, "-") == 0;
    File file = {is_input ? "standard input" : path};
    int descriptor = is_input ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        refuse(path);
    if (isatty(descriptor))
        note("Reading from the terminal; Ctrl-D ends it.");
    if (is_input || !map(descriptor, &file))
        read_stream(descriptor, &file);
    if (!is_input)
        close(descriptor);
    if (file.bytes == 0)
        quit(EXIT_USAGE, "%s is empty", file.name);
    return file;
}

File file_read(const char *path) {
    static Known *latest;
    for (const Known *known = latest; known; known = known->earlier)
        if (strcmp(known->path, path) == 0)
            return known->file;
    Known *known = allocate(1, sizeof *known);
    *known = (Known){latest, path, read_afresh(path)};
    latest = known;
    return known->file;
}

const char *file_text(File file) {
    if (utf16_detect(file.data, file.bytes)) {
        Text text = {0};
        Error error;
        if (utf16_convert(file.data, file.bytes, &text, &error) != STATUS_OK)
            quit(EXIT_USAGE, "%s: %s", file.name, error.message);
        file.bytes = text.length;
        file.data = own_text(&text);
    }
    if (strlen(file.data) != file.bytes)
        quit(EXIT_USAGE, "%s is not text: it holds a NUL", file.name);
    return file.data + (strncmp(file.data, "\xef\xbb\xbf", 3) == 0 ? 3 : 0);
}
