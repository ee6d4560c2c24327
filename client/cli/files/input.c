/* Tells the kinds of input apart. Files are read by the same code as on the server. */
#include "client/cli/files/input.h"

#include <stdlib.h>
#include <string.h>

#include "api/formats/detect.h"
#include "api/formats/npy.h"
#include "api/formats/safetensors.h"
#include "api/formats/utf16.h"
#include "client/cli/json.h"
#include "client/cli/options.h"
#include "client/cli/process.h"
#include "client/src/verbatim.h"
#include "kernels/core/util.h"

#define SPACES " \t\r\n"

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

/* The server's messages do not know the file's name. */
static const char *with_name(const char *message, File file) {
    if (starts_with(message, "the body ") || starts_with(message, "the file "))
        return printed("%s %s", file.name, message + strlen("the body "));
    return printed("%s: %s", file.name, message);
}

static void check(Status status, File file, const Error *error) {
    if (status != STATUS_OK)
        quit(EXIT_USAGE, "%s", with_name(error->message, file));
}

/* Past spaces and comments. */
static const char *first_statement(const char *text) {
    for (;;) {
        text += strspn(text, SPACES);
        const char *end = starts_with(text, "//")   ? strchr(text, '\n')
                          : starts_with(text, "/*") ? strstr(text, "*/")
                                                    : NULL;
        if (!end)
            return text;
        text = end + (*end == '*' ? 2 : 1);
    }
}

static bool is_table_name(const char *name) {
    return path_ends_with(name, ".csv") || path_ends_with(name, ".tsv");
}

static bool is_circuit(File file) {
    bool is_text = utf16_detect(file.data, file.bytes) || !memchr(file.data, 0, file.bytes);
    return is_text && (path_ends_with(file.name, ".qasm") ||
                       starts_with(first_statement(file_text(file)), "OPENQASM"));
}

static FileKind kind_of_text(File file) {
    if (!utf16_detect(file.data, file.bytes) && strlen(file.data) != file.bytes)
        quit(EXIT_USAGE, "%s is none of npy, safetensors, CSV, JSON, JPEG and PNG", file.name);
    const char *start = first_statement(file_text(file));
    return *start == '[' || *start == '{' || path_ends_with(file.name, ".json") ? FILE_JSON
                                                                                : FILE_TABLE;
}

/* Where the server's advice speaks of HTTP, the command has its own. */
static void refuse_mistake(File file, WantedFile wanted) {
    static const char *const OWN_ADVICE[MISTAKE_KIND_COUNT] = {
        [MISTAKE_TENSORS] = "store it with `tensorpost tensors put`, or export the model to ONNX",
        [MISTAKE_JSON] = "name it .json if it is a tensor, and save records as CSV",
        [MISTAKE_MODEL] = "store it with `tensorpost models put NAME FILE`, and run that name",
        [MISTAKE_CHECKPOINT] = ("save its tensors with safetensors.torch.save_file, or export the "
                                "model with torch.onnx.export"),
        [MISTAKE_TABLE] = "save it as CSV",
        [MISTAKE_PICTURE] = "give it to `tensorpost run` as an input",
        [MISTAKE_ENCODED] = "unpack it first, or pipe it in and give - as its name",
        [MISTAKE_CIRCUIT] = "run it with `tensorpost run FILE`",
        [MISTAKE_WRAPPED] = "give the file that holds the data itself",
    };
    Diagnosis found;
    if (format_diagnose(file.data, file.bytes, wanted, &found))
        quit(EXIT_USAGE, "%s is %s; %s", file.name, found.what,
             OWN_ADVICE[found.kind] ? OWN_ADVICE[found.kind] : found.advice);
}

void file_check_model(File file) {
    refuse_mistake(file, WANTED_MODEL);
}

FileKind file_kind(File file) {
    if (starts_with(file.data, "\xff\xd8\xff") || starts_with(file.data, "\x89PNG"))
        return FILE_PICTURE;
    Format format;
    format_detect(file.data, file.bytes, &format, &(Error){0});
    if (format != FORMAT_JSON)
        return format == FORMAT_NPY ? FILE_NPY : FILE_SAFETENSORS;
    if (is_table_name(file.name)) {
        refuse_mistake(file, WANTED_TABLE);
        return FILE_TABLE;
    }
    if (is_circuit(file))
        return FILE_CIRCUIT;
    refuse_mistake(file, WANTED_TENSORS);
    if (path_ends_with(file.name, ".npy") || path_ends_with(file.name, ".safetensors"))
        quit(EXIT_USAGE, "%s does not start as such a file does; it is damaged, or misnamed",
             file.name);
    return kind_of_text(file);
}

static bool is_scalar(const char *word) {
    char *end;
    strtod(word, &end);
    return (end > word && !*end) || strcmp(word, "true") == 0 || strcmp(word, "false") == 0;
}

const char *with_leading_zero(const char *word) {
    int sign = word[0] == '-';
    return word[sign] == '.' ? printed("%.*s0%s", sign, word, word + sign) : word;
}

bool input_is_inline(const char *word) {
    if (word[0] == '@' || is_scalar(word))
        return true;
    const char *start = word + strspn(word, SPACES);
    return *start && strchr("[{\"", *start) && !file_exists(word);
}

json_t *input_parse(const char *text, const char *name) {
    Failure failure;
    json_t *value = verbatim_parse(text, &failure);
    if (!value)
        quit(EXIT_USAGE, "%s: %s", name, failure.message);
    return own_json(value);
}

DType input_datatype(DType otherwise) {
    if (!option_is_set(OPTION_DATATYPE))
        return otherwise;
    const char *name = option_text(OPTION_DATATYPE, "");
    if (dtype_from_name(name) == DTYPE_NONE)
        quit(EXIT_USAGE, "there is no datatype \"%s\"; use %s", name,
             dtype_set_text(TYPES_ALL).text);
    return dtype_from_name(name);
}

static Inputs one_input(Input input) {
    Inputs inputs = {1, allocate(1, sizeof input)};
    inputs.items[0] = input;
    return inputs;
}

const char *input_dump(const json_t *value) {
    char *text = own(json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY), free);
    text[verbatim_restore(text, strlen(text))] = '\0';
    return text;
}

bool input_is_request(const json_t *value) {
    return json_object_get(value, "inputs") || json_object_get(value, "attributes");
}

Input input_of_json(json_t *value) {
    Input input = {INPUT_JSON, printed("%s", json_text_at(value, "name"))};
    json_object_del(value, "name");
    if (json_is_array(value) && input_datatype(DTYPE_NONE) != DTYPE_NONE)
        value = own_json(json_pack("{ss sO}", "datatype", dtype_name(input_datatype(DTYPE_NONE)),
                                   "data", value));
    input.text = input_dump(value);
    return input;
}

/* One tensor; or the several of a reply, as this command and the server write it. */
static Inputs read_json(const char *text, const char *name) {
    json_t *value = input_parse(text, name), *list = json_object_get(value, "outputs");
    if (json_is_object(json_array_get(value, 0)))
        quit(EXIT_USAGE, "%s holds records, not a tensor; save them as CSV, or as lists of numbers",
             name);
    if (input_is_request(value))
        quit(EXIT_USAGE,
             "%s is a request, not a tensor; give it to `tensorpost run` with no NAME=", name);
    if (json_array_size(list) == 0)
        return one_input(input_of_json(value));
    Inputs inputs = {(int)json_array_size(list), allocate(json_array_size(list), sizeof(Input))};
    for (int i = 0; i < inputs.count; i++) {
        json_object_del(json_array_get(list, (size_t)i), "top"); /* as --top --json adds */
        inputs.items[i] = input_of_json(json_array_get(list, (size_t)i));
    }
    return inputs;
}

static void release_tensor(void *tensor) {
    tensor_release(tensor);
}

static Inputs read_npy(File file) {
    Tensor *tensor = own(allocate(1, sizeof *tensor), release_tensor);
    Error error;
    check(npy_read(file.data, file.bytes, tensor, &error), file, &error);
    return one_input((Input){INPUT_TENSOR, .tensor = *tensor});
}

static void release_region(void *region) {
    region_destroy(region);
}

static Inputs read_safetensors(File file) {
    Region *region = own(allocate(1, sizeof *region), release_region);
    NamedTensor *tensors;
    Inputs inputs = {0};
    Error error;
    check(safetensors_read(file.data, file.bytes, region, &tensors, &inputs.count, &error), file,
          &error);
    if (inputs.count == 0)
        quit(EXIT_USAGE, "%s holds no tensor", file.name);
    inputs.items = allocate((size_t)inputs.count, sizeof(Input));
    for (int i = 0; i < inputs.count; i++)
        inputs.items[i] = (Input){INPUT_TENSOR, tensors[i].name, tensors[i].tensor};
    return inputs;
}

static Inputs pick(Inputs inputs, const char *key, File file) {
    NameSearch search = {.typed = key};
    for (int i = 0; i < inputs.count; i++) {
        if (!inputs.items[i].key)
            continue;
        if (strcmp(inputs.items[i].key, key) == 0)
            return one_input(inputs.items[i]);
        names_offer(&search, inputs.items[i].key);
    }
    quit(EXIT_USAGE, "%s has no tensor \"%s\"%s", file.name, key, suggestion(&search, ""));
}

static Inputs read_file(File file, const char *key, const Demand *wanted) {
    Inputs inputs;
    switch (file_kind(file)) {
    case FILE_TABLE:
        return table_read(file, key, wanted);
    case FILE_NPY:
        inputs = read_npy(file);
        break;
    case FILE_SAFETENSORS:
        inputs = read_safetensors(file);
        break;
    case FILE_JSON:
        inputs = read_json(file_text(file), file.name);
        break;
    case FILE_PICTURE:
        inputs = one_input((Input){INPUT_TENSOR, .tensor = picture_read(file, wanted)});
        break;
    default:
        quit(EXIT_USAGE, "%s is a circuit, not a tensor; use `tensorpost run %s`", file.name,
             file.name);
    }
    return key ? pick(inputs, key, file) : inputs;
}

Inputs input_read(const char *word, const Demand *wanted) {
    if (word[0] == '@')
        return one_input((Input){INPUT_STORED, .text = word + 1});
    if (input_is_inline(word))
        return read_json(with_leading_zero(word),
                         printed("'%.40s%s'", word, strlen(word) > 40 ? "..." : ""));
    /* Both a path and a key may hold colons, so the first path that exists counts. */
    for (const char *colon = word; !file_exists(word) && (colon = strchr(colon, ':')); colon++) {
        const char *path = printed("%.*s", (int)(colon - word), word);
        if (file_exists(path) || strcmp(path, "-") == 0)
            return read_file(file_read(path), colon + 1, wanted);
    }
    if (!file_exists(word) && strchr(word, ',') && word[strspn(word, "0123456789+-.,eE ")] == '\0')
        quit(EXIT_USAGE, "a list of numbers needs brackets: '[%s]'", word);
    return read_file(file_read(word), NULL, wanted);
}
