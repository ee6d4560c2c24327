/* Recognises tensor files, and their common look-alikes, by their first bytes. */
#include "api/formats/detect.h"

#include <string.h>

#include "api/formats/npy.h"
#include "kernels/core/util.h"

typedef struct Mistake {
    const char *magic;
    const char *kind;
    const char *advice; /* for one who meant to send tensors */
    bool advice_suits_models;
} Mistake;

#define PICKLE \
    "a Python pickle (or an old torch.save file), which is never loaded because it can run code"
#define SAVE_TENSORS "save the tensors with numpy.save or safetensors"

static const Mistake mistakes[] = {
    {"PK\x03\x04", "a zip archive, such as an .npz file or a torch.save checkpoint",
     "send each .npy file in it, or save the tensors as one .safetensors file"},
    {"\x80\x02", PICKLE, SAVE_TENSORS},
    {"\x80\x03", PICKLE, SAVE_TENSORS},
    {"\x80\x04", PICKLE, SAVE_TENSORS},
    {"\x80\x05", PICKLE, SAVE_TENSORS},
    {"version https://git-lfs", "a Git LFS pointer, not the file that it stands for",
     "run `git lfs pull` and send the file again", true},
    {"--", "a multipart form", "send the file itself, as `curl -T FILE` does", true},
    {"\x1f\x8b", "compressed with gzip", "send it uncompressed", true},
    {"\x89HDF", "an HDF5 file", SAVE_TENSORS},
    {"GGUF", "a GGUF file", "send the model's .safetensors file"},
};

static bool starts_with(const char *data, size_t bytes, const char *magic) {
    return bytes >= strlen(magic) && memcmp(data, magic, strlen(magic)) == 0;
}

/* It opens with the 64-bit length of a JSON object, whose upper half is zero, as no text is. */
static bool is_safetensors(const char *data, size_t bytes) {
    return bytes > 8 && memcmp(data + 4, "\0\0\0\0", 4) == 0 && data[8] != '\0' &&
           strchr("{ \t\r\n", data[8]);
}

Status format_detect(const char *data, size_t bytes, Format *format, Error *error) {
    *format = is_safetensors(data, bytes)           ? FORMAT_SAFETENSORS
              : starts_with(data, bytes, NPY_MAGIC) ? FORMAT_NPY
                                                    : FORMAT_JSON;
    for (int i = 0; *format == FORMAT_JSON && i < COUNT_OF(mistakes); i++) {
        if (starts_with(data, bytes, mistakes[i].magic))
            return FAIL(error, STATUS_UNSUPPORTED, "the body is %s; %s", mistakes[i].kind,
                        mistakes[i].advice);
    }
    return STATUS_OK;
}

Status format_refuse_as_model(const char *data, size_t bytes, Error *error) {
    const char *advice = "export the model to ONNX, as torch.onnx.export does";
    if (is_safetensors(data, bytes) || starts_with(data, bytes, NPY_MAGIC))
        return FAIL(error, STATUS_UNSUPPORTED,
                    "the file holds tensors, but no model; PUT it to /v1/tensors, or %s", advice);
    for (int i = 0; i < COUNT_OF(mistakes); i++) {
        if (starts_with(data, bytes, mistakes[i].magic))
            return FAIL(error, STATUS_UNSUPPORTED, "the file is %s; %s", mistakes[i].kind,
                        mistakes[i].advice_suits_models ? mistakes[i].advice : advice);
    }
    return FAIL(error, STATUS_INVALID_ARGUMENT, "the file is not ONNX; %s", advice);
}
