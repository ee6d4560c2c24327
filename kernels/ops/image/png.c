/* PNG, by libpng, which leaves by longjmp when it fails. */
#include <png.h>
#include <string.h>

#include "kernels/ops/image/decode.h"

typedef struct Unread {
    const uint8_t *data;
    size_t bytes;
} Unread;

static void fail(png_structp png, const char *reason) {
    error_format(png_get_error_ptr(png), STATUS_INVALID_ARGUMENT, "the PNG file is damaged: %s",
                 reason);
    png_longjmp(png, 1);
}

/* Warnings are about chunks that hold no pixels. */
static void ignore(png_structp png, const char *reason) {
    (void)png;
    (void)reason;
}

static void read_bytes(png_structp png, png_bytep target, size_t bytes) {
    Unread *unread = png_get_io_ptr(png);
    if (bytes > unread->bytes)
        png_error(png, "it ends too soon");
    memcpy(target, unread->data, bytes);
    unread->data += bytes;
    unread->bytes -= bytes;
}

static Status read_picture(png_structp png, png_infop info, Tensor *image, Error *error) {
    /* Skips text and profiles, which would be inflated only to be dropped. */
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_read_info(png, info);
    size_t height = png_get_image_height(png, info);
    size_t width = png_get_image_width(png, info);
    TRY(image_create((int64_t)height, (int64_t)width, image, error));
    png_set_expand(png);
    png_set_strip_16(png);
    png_set_strip_alpha(png);
    png_set_gray_to_rgb(png);
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    if (png_get_rowbytes(png, info) != 3 * width)
        return FAIL(error, STATUS_INTERNAL, "libpng did not convert the picture to RGB");
    for (int pass = 0; pass < passes; pass++)
        for (size_t y = 0; y < height; y++)
            png_read_row(png, (uint8_t *)image->data + 3 * width * y, NULL);
    return STATUS_OK;
}

static Status read_guarded(png_structp png, png_infop info, Tensor *image, Error *error) {
    if (setjmp(png_jmpbuf(png)))
        return error->status;
    return read_picture(png, info, image, error);
}

Status image_decode_png(const Tensor *file, Tensor *image, Error *error) {
    png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, error, fail, ignore);
    png_infop info = png ? png_create_info_struct(png) : NULL;
    Unread unread = {file->data, file->bytes};
    if (info)
        png_set_read_fn(png, &unread, read_bytes);
    Status status = info ? read_guarded(png, info, image, error) : FAIL_NO_MEMORY(error);
    png_destroy_read_struct(&png, &info, NULL);
    return status;
}
