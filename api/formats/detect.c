/* Recognises files by their first bytes, and the bodies that a slip with curl or a library makes.
 */
#include "api/formats/detect.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "api/formats/npy.h"
#include "kernels/core/util.h"

/* No test looks further, so a large body costs no more than a small one. */
enum { HEAD_BYTES = 4096 };

typedef struct Head {
    const char *text; /* a copy, with a NUL at its end */
    size_t bytes;
    bool is_whole;
} Head;

typedef struct Mistake {
    const char *what;
    const char *magic;          /* how it starts, or NULL */
    const char *holds;          /* what else its head has, or NULL */
    bool (*test)(const Head *); /* what else is true of it, or NULL */
    const char *advice;         /* NULL for the route's usual advice */
    const char *advice_for[WANTED_COUNT];
    unsigned suits; /* a bit for each WantedFile that it is no mistake for */
    MistakeKind kind;
} Mistake;

static const char *const usual_advice[WANTED_COUNT] = {
    [WANTED_REQUEST] = "this route takes JSON like {\"inputs\": {\"x\": [1, 2]}}",
    [WANTED_TENSORS] = "save the tensors with numpy.save or safetensors",
    [WANTED_TABLE] = "save it as CSV, or with pandas' to_csv",
    [WANTED_MODEL] = "export the model to ONNX, as torch.onnx.export does",
};

static bool starts_with(const char *data, size_t bytes, const char *magic) {
    return bytes >= strlen(magic) && memcmp(data, magic, strlen(magic)) == 0;
}

static const char *skip_space(const char *text) {
    return text + strspn(text, " \t\r\n");
}

static const char *first_word(const Head *head) {
    return skip_space(head->text + (starts_with(head->text, head->bytes, "\xEF\xBB\xBF") ? 3 : 0));
}

/* It opens with the 64-bit length of a JSON object, whose upper half is zero, as no text is. */
static bool is_safetensors(const char *data, size_t bytes) {
    return bytes > 8 && memcmp(data + 4, "\0\0\0\0", 4) == 0 && data[8] != '\0' &&
           strchr("{ \t\r\n", data[8]);
}

static bool test_safetensors(const Head *head) {
    return is_safetensors(head->text, head->bytes);
}

static bool test_binary(const Head *head) {
    return strlen(head->text) < head->bytes;
}

/* Protocols 2 to 5 say so first. */
static bool test_pickle(const Head *head) {
    return head->text[1] >= 2 && head->text[1] <= 5;
}

static bool test_tar(const Head *head) {
    enum { MAGIC_AT = 257 };
    return test_binary(head) && head->bytes > MAGIC_AT &&
           starts_with(head->text + MAGIC_AT, head->bytes - MAGIC_AT, "ustar");
}

static bool test_web_page(const Head *head) {
    const char *text = first_word(head);
    return strncasecmp(text, "<!doctype", strlen("<!doctype")) == 0 ||
           strncasecmp(text, "<html", strlen("<html")) == 0 ||
           strncasecmp(text, "<table", strlen("<table")) == 0;
}

static bool test_multipart(const Head *head) {
    const char *line = strchr(head->text, '\n');
    return line && strncasecmp(line + 1, "Content-", strlen("Content-")) == 0;
}

static bool test_form(const Head *head) {
    size_t key = 0;
    while (isalnum((unsigned char)head->text[key]) || head->text[key] == '_')
        key++;
    bool is_escaped = strncasecmp(head->text + key, "%7B", 3) == 0 ||
                      strncasecmp(head->text + key, "%5B", 3) == 0;
    return !strpbrk(head->text, "\r\n") && (is_escaped || (key > 0 && head->text[key] == '='));
}

static bool test_file_name(const Head *head) {
    static const char *const endings[] = {".json", ".npy", ".npz",  ".safetensors",
                                          ".onnx", ".csv", ".tsv",  ".txt",
                                          ".pt",   ".pth", ".qasm", ".xlsx"};
    const char *ending = strrchr(head->text, '.');
    if (!head->is_whole || test_binary(head) || strpbrk(head->text, "{[\"\r\n"))
        return false;
    for (int i = 0; ending && i < COUNT_OF(endings); i++)
        if (strcasecmp(ending, endings[i]) == 0)
            return true;
    return head->text[0] == '@';
}

static bool test_qasm(const Head *head) {
    return strncmp(first_word(head), "OPENQASM", strlen("OPENQASM")) == 0 ||
           (head->text[0] == '/' && strstr(head->text, "\nOPENQASM"));
}

/* A table's first cell may well be "[cm]" or "{id}". */
static bool test_json(const Head *head) {
    const char *text = first_word(head);
    const char *next = *text ? skip_space(text + 1) : text;
    return (*text == '{' && *next == '"') || (*text == '[' && (*next == '[' || *next == '{'));
}

static bool test_json_in_a_string(const Head *head) {
    const char *text = first_word(head);
    return text[0] == '"' && (text[1] == '{' || text[1] == '[');
}

#define FOR(wanted) (1U << WANTED_##wanted)
#define ZIP "PK\x03\x04"
#define STORE_FIRST "PUT it to /v1/tensors/NAME, and then give \"@NAME\" as an input"
#define AS_CSV "save it as CSV, and PUT that to /v1/tensors/NAME?format=csv"
#define TENSORS_ADVICE                                                                       \
    {                                                                                        \
        [WANTED_REQUEST] = STORE_FIRST, [WANTED_TABLE] = "send it without format=csv",       \
        [WANTED_MODEL] = "it holds tensors, but no model; PUT it to /v1/tensors, or export " \
                         "the model to ONNX, as torch.onnx.export does"                      \
    }
#define CHECKPOINT_ADVICE                                                                \
    "save its tensors with safetensors.torch.save_file and PUT that to /v1/tensors, or " \
    "export the model with torch.onnx.export and PUT that to /v1/models"
#define UNPACK "unpack it, and send the file inside"
#define DECODE_PICTURE "send its bytes as the UINT8 input of the op ImageDecoder"

/* The first that fits is told. */
static const Mistake mistakes[] = {
    {"a .safetensors file", .test = test_safetensors, .advice_for = TENSORS_ADVICE,
     .suits = FOR(TENSORS), .kind = MISTAKE_TENSORS},
    {"JSON", .test = test_json,
     .advice = "send a tensor without format=csv, and save records as CSV, as pandas' to_csv does",
     .suits = FOR(REQUEST) | FOR(TENSORS) | FOR(MODEL), .kind = MISTAKE_JSON},
    {"an .npy file", NPY_MAGIC, .advice_for = TENSORS_ADVICE, .suits = FOR(TENSORS),
     .kind = MISTAKE_TENSORS},
    {"an ONNX model, or some other protobuf", "\x08", .suits = FOR(MODEL),
     .advice = "PUT a model to /v1/models/NAME, and then POST to /v1/models/NAME/run",
     .kind = MISTAKE_MODEL},
    {"a checkpoint from torch.save, a zip archive of pickles, which are never loaded because they "
     "can run code",
     ZIP, "data.pkl", .advice = CHECKPOINT_ADVICE, .kind = MISTAKE_CHECKPOINT},
    {"an .npz file, a zip archive of arrays", ZIP, ".npy",
     .advice_for = {[WANTED_REQUEST] = "unzip it, and PUT each .npy file to /v1/tensors/NAME",
                    [WANTED_TENSORS] = "unzip it and send each .npy file, or save the arrays as "
                                       "one .safetensors file"}},
    {"an .xlsx workbook", ZIP, "xl/", .advice = AS_CSV, .kind = MISTAKE_TABLE},
    {"an .ods workbook", ZIP, "opendocument.spreadsheet", .advice = AS_CSV, .kind = MISTAKE_TABLE},
    {"a zip archive, as .xlsx, .npz, .keras and .pt files are", ZIP},
    {"a Python pickle (or an old torch.save file), which is never loaded because it can run code",
     "\x80", .test = test_pickle},
    {"an .xls workbook", "\xD0\xCF\x11\xE0", .advice = AS_CSV, .kind = MISTAKE_TABLE},
    {"a Parquet file", "PAR1\x15", .advice = AS_CSV, .kind = MISTAKE_TABLE},
    {"an Arrow or Feather file", "ARROW1", .test = test_binary, .advice = AS_CSV,
     .kind = MISTAKE_TABLE},
    {"an SQLite database", "SQLite format 3", .test = test_binary, .advice = AS_CSV,
     .kind = MISTAKE_TABLE},
    {"an HDF5 file", "\x89HDF"},
    {"a MATLAB file", "MATLAB ", "MAT-file"},
    {"a GGUF file", "GGUF", .test = test_binary,
     .advice_for = {[WANTED_TENSORS] = "send the model's .safetensors file"}},
    {"a PNG picture", "\x89PNG", .advice = DECODE_PICTURE, .kind = MISTAKE_PICTURE},
    {"a JPEG picture", "\xFF\xD8\xFF", .advice = DECODE_PICTURE, .kind = MISTAKE_PICTURE},
    {"a PDF document", "%PDF-"},
    {"rich text (RTF)", "{\\rtf", .advice = "save it again as plain text"},
    {"compressed with gzip", "\x1f\x8b",
     .advice = "send it with Content-Encoding: gzip, or uncompressed", .kind = MISTAKE_ENCODED},
    {"compressed with zlib", "\x78\x9c",
     .advice = "send it with Content-Encoding: deflate, or uncompressed", .kind = MISTAKE_ENCODED},
    {"compressed with zstd", "\x28\xB5\x2F\xFD", .advice = UNPACK},
    {"compressed with bzip2", "BZh", "1AY&SY", .advice = UNPACK},
    {"compressed with xz", "\xFD\x37zXZ", .advice = UNPACK},
    {"a 7z archive", "7z\xBC\xAF", .advice = UNPACK},
    {"a tar archive", .test = test_tar, .advice = UNPACK},
    {"a Git LFS pointer, not the file that it stands for", "version https://git-lfs",
     .advice = "run `git lfs pull` and send the file again"},
    {"a web page (HTML)", .test = test_web_page,
     .advice = "a download may have saved the page about a file, or a login page; get the raw "
               "file and send that",
     .advice_for = {[WANTED_TABLE] = "get the raw file if a download saved the page about it, or "
                                     "else save the table as CSV"}},
    {"XML", "<?xml"},
    {"a multipart form", "--", .test = test_multipart,
     .advice = "send the file itself: with curl, --data-binary @FILE instead of -F; with Python's "
               "requests, data= instead of files=",
     .kind = MISTAKE_WRAPPED},
    {"the name of a file, not its content", .test = test_file_name,
     .advice = "with curl, write --data-binary @FILE; with Python's requests, "
               "data=open(FILE, \"rb\")",
     .kind = MISTAKE_WRAPPED},
    {"a URL-encoded form", .test = test_form,
     .advice = "send the content itself: with curl, --data-binary instead of --data-urlencode; "
               "with Python's requests, json= instead of data= for a dict",
     .kind = MISTAKE_WRAPPED},
    {"JSON with single quotes round it, which Windows' cmd.exe does not take off", "'{",
     .advice = "put the JSON in a file, and send that with --data-binary @FILE",
     .kind = MISTAKE_WRAPPED},
    {"Python's printed form of bytes", "b'", .advice = "send the bytes themselves, not their str()",
     .suits = FOR(TABLE)},
    {"JavaScript's text for any object", "[object ", .advice = "send JSON.stringify(body)"},
    {"an OpenQASM program", .test = test_qasm,
     .advice = "POST it to /v1/ops/Circuit within JSON, as {\"attributes\": {\"qasm\": \"...\"}}",
     .kind = MISTAKE_CIRCUIT},
    {"JSON inside a string, so it was encoded twice", .test = test_json_in_a_string,
     .advice = "with Python's requests, give json= the dict itself, not json.dumps of it",
     .suits = FOR(TABLE)},
};

static bool fits(const Mistake *mistake, const Head *head) {
    return (!mistake->magic || starts_with(head->text, head->bytes, mistake->magic)) &&
           (!mistake->holds ||
            memmem(head->text, head->bytes, mistake->holds, strlen(mistake->holds))) &&
           (!mistake->test || mistake->test(head));
}

static const char *advice_on(const Mistake *mistake, WantedFile wanted) {
    if (mistake->advice_for[wanted])
        return mistake->advice_for[wanted];
    return mistake->advice ? mistake->advice : usual_advice[wanted];
}

bool format_diagnose(const char *data, size_t bytes, WantedFile wanted, Diagnosis *diagnosis) {
    char text[HEAD_BYTES + 1];
    Head head = {text, min_size(bytes, HEAD_BYTES), bytes <= HEAD_BYTES};
    memcpy(text, data, head.bytes);
    text[head.bytes] = '\0';
    for (const Mistake *mistake = mistakes; mistake < mistakes + COUNT_OF(mistakes); mistake++) {
        if (!fits(mistake, &head))
            continue;
        *diagnosis = (Diagnosis){mistake->kind, mistake->what, advice_on(mistake, wanted)};
        return !(mistake->suits & 1U << wanted);
    }
    return false;
}

Status format_refuse_mistake(const char *data, size_t bytes, WantedFile wanted, Error *error) {
    Diagnosis found;
    if (!format_diagnose(data, bytes, wanted, &found))
        return STATUS_OK;
    return FAIL(error, STATUS_UNSUPPORTED, "the %s is %s; %s",
                wanted == WANTED_MODEL ? "file" : "body", found.what, found.advice);
}

Status format_detect(const char *data, size_t bytes, Format *format, Error *error) {
    *format = is_safetensors(data, bytes)           ? FORMAT_SAFETENSORS
              : starts_with(data, bytes, NPY_MAGIC) ? FORMAT_NPY
                                                    : FORMAT_JSON;
    return format_refuse_mistake(data, bytes, WANTED_TENSORS, error);
}

Status format_refuse_as_model(const char *data, size_t bytes, Error *error) {
    TRY(format_refuse_mistake(data, bytes, WANTED_MODEL, error));
    return FAIL(error, STATUS_INVALID_ARGUMENT,
                "the file is not ONNX, nor a graph as JSON, which has nothing before its {; %s",
                usual_advice[WANTED_MODEL]);
}
