/* The files of --models: NAME.onnx, or NAME/VERSION/model.onnx with the highest version. */
#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "api/models/registry_internal.h"

static const char SUFFIX[] = ".onnx";

static bool join(char path[PATH_MAX], const char *folder, const char *name) {
    return snprintf(path, PATH_MAX, "%s/%s", folder, name) < PATH_MAX;
}

static bool is_file(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

static void offer_version(const char *parent, const char *name, ModelFile *file) {
    enum { MOST_DIGITS = 18 };
    size_t digits = strspn(name, "0123456789");
    if (digits == 0 || digits > MOST_DIGITS || name[digits] != '\0')
        return;
    ModelFile other = {file->name, strtoll(name, NULL, 10)};
    if (other.version > file->version && join(other.folder, parent, name) &&
        join(other.path, other.folder, "model.onnx") && is_file(other.path))
        *file = other;
}

static bool find_latest_version(const char *parent, ModelFile *file) {
    struct dirent **entries;
    int count = scandir(parent, &entries, NULL, NULL);
    file->version = -1;
    for (int i = 0; i < count; i++) {
        offer_version(parent, entries[i]->d_name, file);
        free(entries[i]);
    }
    if (count >= 0)
        free((void *)entries);
    return file->version >= 0;
}

/* Cuts the suffix from `name`, which the file then borrows. */
static bool find_file(const char *directory, char *name, ModelFile *file) {
    char path[PATH_MAX];
    if (name[0] == '.' || !join(path, directory, name))
        return false;
    file->name = name;
    if (!is_file(path))
        return find_latest_version(path, file);
    char *suffix = strrchr(name, '.');
    if (!suffix || strcmp(suffix, SUFFIX) != 0)
        return false;
    *suffix = '\0';
    file->version = 1;
    memcpy(file->path, path, sizeof path);
    return join(file->folder, directory, ".");
}

Status directory_visit(const char *directory, ModelFileVisitor visitor, void *context,
                       Error *error) {
    struct dirent **entries;
    int count = scandir(directory, &entries, NULL, alphasort);
    if (count < 0)
        return FAIL(error, STATUS_INVALID_ARGUMENT, "cannot list the folder of --models, %s: %s",
                    directory, strerror(errno));
    Status status = STATUS_OK;
    for (int i = 0; i < count; i++) {
        ModelFile file;
        if (status == STATUS_OK && find_file(directory, entries[i]->d_name, &file))
            status = visitor(&file, context, error);
        free(entries[i]);
    }
    free((void *)entries);
    return status;
}

static Status read_all(FILE *stream, Tensor *bytes, Error *error) {
    struct stat status;
    if (fstat(fileno(stream), &status) != 0)
        return FAIL(error, STATUS_INTERNAL, "cannot measure the file: %s", strerror(errno));
    TRY(tensor_create(DTYPE_UINT8, &SHAPE(status.st_size), bytes, error));
    if (fread(bytes->data, 1, bytes->bytes, stream) == bytes->bytes)
        return STATUS_OK;
    tensor_release(bytes);
    return FAIL(error, STATUS_INVALID_ARGUMENT, "cannot read the whole file");
}

Status directory_read(const char *path, Tensor *bytes, Error *error) {
    FILE *stream = fopen(path, "re");
    if (!stream)
        return FAIL(error, STATUS_INVALID_ARGUMENT, "cannot open the file: %s", strerror(errno));
    Status status = read_all(stream, bytes, error);
    fclose(stream);
    return status;
}
