#include "server/key_file.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "api/formats/utf16.h"
#include "kernels/core/names.h"
#include "kernels/core/util.h"
#include "server/values.h"

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"
#define BLANKS " \t"
#define LARGEST_FILE (16 * MIB)

enum { LARGEST_COUNT = 1000000 };

static const struct Limit {
    const char *name;
    size_t offset;
    bool is_size;
} LIMITS[] = {
    {"disk", offsetof(Quota, disk), true},
    {"device-memory", offsetof(Quota, device_memory), true},
    {"requests", offsetof(Quota, requests)},
    {"jobs", offsetof(Quota, jobs)},
    {"results", offsetof(Quota, results), true},
    {"uploads", offsetof(Quota, uploads), true},
};

static size_t *limit_in(Quota *quota, const struct Limit *limit) {
    return (size_t *)((char *)quota + limit->offset);
}

bool key_file_fill_quota(Quota *quota, const Quota *other) {
    Quota given = *other;
    bool agree = true;
    for (int i = 0; i < COUNT_OF(LIMITS); i++) {
        size_t *mine = limit_in(quota, &LIMITS[i]);
        size_t theirs = *limit_in(&given, &LIMITS[i]);
        agree &= *mine == 0 || theirs == 0 || *mine == theirs;
        *mine = *mine ? *mine : theirs;
    }
    return agree;
}

static Status read_limit(const struct Limit *limit, const char *value, Quota *quota, Error *error) {
    size_t *target = limit_in(quota, limit);
    if (*target != 0)
        return FAIL(error, STATUS_INVALID_ARGUMENT, "%s= comes twice", limit->name);
    *target = QUOTA_UNLIMITED;
    if (names_match("unlimited", value) ||
        (limit->is_size ? value_read_size(value, target)
                        : value_read_count(value, LARGEST_COUNT, target)))
        return STATUS_OK;
    return FAIL(error, STATUS_INVALID_ARGUMENT, "%s= takes %s, or unlimited", limit->name,
                limit->is_size ? "a size like 10GiB" : "a number from 1 to 1000000");
}

static Status read_label(const char *value, KeyLine *line, Error *error) {
    if (line->label || !value_is_word(value, KEY_LABEL_BYTES - 1, NAME_MARKS))
        return FAIL(error, STATUS_INVALID_ARGUMENT,
                    "give one label=, of up to %d letters, digits and marks of " NAME_MARKS,
                    KEY_LABEL_BYTES - 1);
    line->label = value;
    return STATUS_OK;
}

static Status read_setting(char *word, KeyLine *line, Error *error) {
    const char *name = strsep(&word, "=");
    if (word && strcmp(name, "label") == 0)
        return read_label(word, line, error);
    for (int i = 0; word && i < COUNT_OF(LIMITS); i++) {
        if (strcmp(name, LIMITS[i].name) == 0)
            return read_limit(&LIMITS[i], word, &line->quota, error);
    }
    return FAIL(error, STATUS_INVALID_ARGUMENT,
                "a key has no spaces, and only label=, disk=, device-memory=, requests=, jobs=, "
                "results= and uploads= may follow it");
}

/* A line whose key was left out must not make "label=ann" a key that anyone could guess. */
static bool is_setting(const char *word) {
    char name[32];
    size_t length = strcspn(word, "=");
    snprintf(name, sizeof name, "%.*s", (int)length, word);
    bool is_known = strcmp(name, "label") == 0;
    for (int i = 0; i < COUNT_OF(LIMITS); i++)
        is_known |= strcmp(name, LIMITS[i].name) == 0;
    return is_known && word[length] == '=';
}

static Status read_line(char *text, KeyLine *line, Error *error) {
    char *rest;
    for (char *word = strtok_r(text, BLANKS, &rest); word && word[0] != '#';
         word = strtok_r(NULL, BLANKS, &rest)) {
        if (line->key)
            TRY(read_setting(word, line, error));
        else if (is_setting(word))
            return FAIL(error, STATUS_INVALID_ARGUMENT, "the key must come before its settings");
        else
            line->key = word;
    }
    return STATUS_OK;
}

static Status read_lines(char *text, KeyLineReader reader, void *context, int *number,
                         Error *error) {
    for (*number = 1; *text; ++*number) {
        /* Joining files leaves their marks at the start of a line. */
        if (strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
            text += strlen(BYTE_ORDER_MARK);
        char *end = text + strcspn(text, "\r\n");
        char *next = end + (*end != '\0') + (end[0] == '\r' && end[1] == '\n');
        *end = '\0';
        KeyLine line = {.number = *number};
        TRY(read_line(text, &line, error));
        if (line.key)
            TRY(reader(context, &line, error));
        text = next;
    }
    return STATUS_OK;
}

/* The path is not shown, since a key may have been given in its place. */
static Status read_bytes(const char *path, Text *bytes, Error *error) {
    FILE *file = fopen(path, "re");
    int code = file ? 0 : errno;
    while (code == 0 && file && !feof(file)) {
        char piece[4 * KIB];
        text_append(bytes, piece, fread(piece, 1, sizeof piece, file));
        code = ferror(file) ? errno : (bytes->length > LARGEST_FILE ? EFBIG : 0);
    }
    if (file)
        fclose(file);
    if (code != 0)
        return FAIL(error, STATUS_INVALID_ARGUMENT,
                    "cannot read the file that --api-keys names: %s", strerror(code));
    return bytes->failed ? FAIL_NO_MEMORY(error) : STATUS_OK;
}

static Status read_text(const char *path, Text *text, Error *error) {
    TRY(read_bytes(path, text, error));
    if (utf16_detect(text_string(text), text->length)) {
        Text wide = *text;
        *text = (Text){0};
        Status status = utf16_convert(wide.data, wide.length, text, error);
        text_destroy(&wide);
        TRY(status);
    }
    if (strlen(text_string(text)) != text->length)
        return FAIL(error, STATUS_INVALID_ARGUMENT, "--api-keys %s is not text", path);
    return STATUS_OK;
}

Status key_file_read(const char *path, KeyLineReader reader, void *context, Error *error) {
    Text text = {0};
    int number = 0;
    Status status = read_text(path, &text, error);
    if (status == STATUS_OK && text.length > 0)
        status = read_lines(text.data, reader, context, &number, error);
    if (status != STATUS_OK && number > 0)
        error_prefix(error, "--api-keys %s, line %d: ", path, number);
    text_destroy(&text);
    return status;
}
