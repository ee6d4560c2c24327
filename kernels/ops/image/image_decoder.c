/* ImageDecoder, a host op. A file's format is told by its first bytes. */
#include <inttypes.h>
#include <string.h>

#include "kernels/core/graph.h"
#include "kernels/core/util.h"
#include "kernels/ops/image/decode.h"

/* A small file can declare a huge picture. */
enum { MOST_PIXELS = 8192 * 8192 };

static const struct {
    const char *name;
    size_t offset;
    const char *signature;
    Status (*decode)(const Tensor *file, Tensor *image, Error *error);
} formats[] = {
    {"JPEG", 0, "\xFF\xD8\xFF", image_decode_jpeg},
    {"PNG", 0, "\x89PNG", image_decode_png},
    {"GIF", 0, "GIF8"},
    {"BMP", 0, "BM"},
    {"TIFF", 0, "II*"},
    {"TIFF", 0, "MM"},
    {"WebP", 8, "WEBP"},
    {"JPEG 2000", 4, "jP  "},
    {"JPEG 2000", 0, "\xFF\x4F\xFF\x51"},
    {"HEIF, AVIF or video", 4, "ftyp"},
    {"PNM", 0, "P5"},
    {"PNM", 0, "P6"},
};

Status image_create(int64_t height, int64_t width, Tensor *image, Error *error) {
    if (height * width > MOST_PIXELS)
        return FAIL(error, STATUS_TOO_LARGE,
                    "the picture is %" PRId64 " by %" PRId64 ", and can have at most %d pixels",
                    width, height, MOST_PIXELS);
    return tensor_create(DTYPE_UINT8, &SHAPE(height, width, 3), image, error);
}

static Status decode(const Tensor *file, Tensor *image, Error *error) {
    if (file->shape.rank != 1)
        return FAIL(error, STATUS_INVALID_ARGUMENT,
                    "encoded_stream has the shape %s, but must be the flat bytes of one file",
                    shape_text(&file->shape).text);
    for (int i = 0; i < COUNT_OF(formats); i++) {
        size_t length = strlen(formats[i].signature);
        if (file->bytes < formats[i].offset + length ||
            memcmp((const char *)file->data + formats[i].offset, formats[i].signature, length) != 0)
            continue;
        if (formats[i].decode)
            return formats[i].decode(file, image, error);
        return FAIL(error, STATUS_UNSUPPORTED, "the file looks like %s; send JPEG or PNG",
                    formats[i].name);
    }
    return FAIL(error, STATUS_INVALID_ARGUMENT,
                "the %zu bytes do not start as a picture file does; send JPEG or PNG", file->bytes);
}

static void swap_red_and_blue(Tensor *image) {
    uint8_t *bytes = image->data;
    for (size_t at = 0; at < image->bytes; at += 3) {
        uint8_t red = bytes[at];
        bytes[at] = bytes[at + 2];
        bytes[at + 2] = red;
    }
}

/* ITU-R BT.601's weights, out of 65536. */
static void make_grey(Tensor *image) {
    uint8_t *bytes = image->data;
    image->shape.dims[2] = 1;
    image->bytes /= 3;
    for (size_t i = 0; i < image->bytes; i++) {
        const uint8_t *rgb = &bytes[3 * i];
        bytes[i] = (uint8_t)((19595 * rgb[0] + 38470 * rgb[1] + 7471 * rgb[2] + 32768) >> 16);
    }
}

static Status evaluate_decoder(const Node *node, const Tensor *inputs, Tensor *outputs,
                               Error *error) {
    Status status = decode(&inputs[0], &outputs[0], error);
    if (status != STATUS_OK)
        error_locate(error, "inputs.encoded_stream");
    else if (node_chose(node, "pixel_format", "BGR"))
        swap_red_and_blue(&outputs[0]);
    else if (node_chose(node, "pixel_format", "Grayscale"))
        make_grey(&outputs[0]);
    return status;
}

static const Op op_image_decoder = {
    .name = "ImageDecoder",
    .summary = "Decodes a JPEG or PNG file into [height, width, channels].",
    .example = "{\"inputs\": {\"encoded_stream\": ["
               "137, 80, 78, 71, 13, 10, 26, 10, 0, 0, 0, 13, 73, 72, 68, 82, 0, 0, 0, 1, 0, 0, "
               "0, 1, 8, 2, 0, 0, 0, 144, 119, 83, 222, 0, 0, 0, 12, 73, 68, 65, 84, 120, 156, "
               "99, 248, 223, 192, 0, 0, 4, 1, 1, 128, 197, 42, 24, 93, 0, 0, 0, 0, 73, 69, 78, "
               "68, 174, 66, 96, 130"
               "]}}",
    .inputs = PORTS({"encoded_stream", .types = TYPE(UINT8)}),
    .outputs = PORTS({"image", .types = TYPE(UINT8)}),
    .attributes = ATTRIBUTES(
        {"pixel_format", .kind = ATTRIBUTE_CHOICE, .choices = CHOICES("RGB", "BGR", "Grayscale")}),
    .evaluate = evaluate_decoder,
};
OP_REGISTER(op_image_decoder);
