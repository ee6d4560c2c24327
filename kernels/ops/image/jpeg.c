/* JPEG, by libjpeg-turbo, which leaves by longjmp when it fails. */
#include <setjmp.h>
#include <stdio.h>

/* These two need stdio.h first, and this order. */
#include <jpeglib.h>

#include <jerror.h>

#include "kernels/ops/image/decode.h"

/* Each scan of a progressive file passes over the whole picture. Encoders write about ten. */
enum { MOST_SCANS = 100 };

typedef struct Decoder {
    struct jpeg_decompress_struct jpeg;
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf escape;
    Error *error;
} Decoder;

static void fail(j_common_ptr jpeg) {
    Decoder *decoder = jpeg->client_data;
    char reason[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, reason);
    bool no_memory = jpeg->err->msg_code == JERR_OUT_OF_MEMORY;
    error_format(decoder->error, no_memory ? STATUS_OUT_OF_MEMORY : STATUS_INVALID_ARGUMENT,
                 "the JPEG file %s: %s",
                 no_memory ? "needs more memory" : "is damaged, or of a rare kind", reason);
    longjmp(decoder->escape, 1);
}

/* After most warnings the library makes pixels up. Cameras cause the others, which lose none. */
static void fail_on_warning(j_common_ptr jpeg, int level) {
    int code = jpeg->err->msg_code;
    if (level < 0 && code != JWRN_EXTRANEOUS_DATA && code != JWRN_JFIF_MAJOR &&
        code != JWRN_NOT_SEQUENTIAL)
        fail(jpeg);
}

static void count_scans(j_common_ptr jpeg) {
    Decoder *decoder = jpeg->client_data;
    if (decoder->jpeg.input_scan_number <= MOST_SCANS)
        return;
    error_format(decoder->error, STATUS_UNSUPPORTED, "a JPEG file can have at most %d scans",
                 MOST_SCANS);
    longjmp(decoder->escape, 1);
}

/* Inks are stored inverted, as Adobe's programs write them. */
static void convert_inks(const uint8_t *inks, size_t width, uint8_t *rgb) {
    for (size_t x = 0; x < width; x++)
        for (size_t channel = 0; channel < 3; channel++)
            rgb[3 * x + channel] = (uint8_t)((inks[4 * x + channel] * inks[4 * x + 3] + 127) / 255);
}

static Status read_picture(Decoder *decoder, const Tensor *file, Tensor *image) {
    struct jpeg_decompress_struct *jpeg = &decoder->jpeg;
    jpeg_create_decompress(jpeg);
    jpeg->progress = &decoder->progress;
    jpeg_mem_src(jpeg, file->data, file->bytes);
    jpeg_read_header(jpeg, TRUE);
    size_t width = jpeg->image_width;
    TRY(image_create(jpeg->image_height, (int64_t)width, image, decoder->error));
    bool inked = jpeg->jpeg_color_space == JCS_CMYK || jpeg->jpeg_color_space == JCS_YCCK;
    jpeg->out_color_space = inked ? JCS_CMYK : JCS_EXT_RGB;
    jpeg_start_decompress(jpeg);
    JSAMPARRAY inks = jpeg->mem->alloc_sarray((j_common_ptr)jpeg, JPOOL_IMAGE, 4 * width, 1);
    while (jpeg->output_scanline < jpeg->output_height) {
        uint8_t *row = (uint8_t *)image->data + 3 * width * jpeg->output_scanline;
        jpeg_read_scanlines(jpeg, inked ? inks : &row, 1);
        if (inked)
            convert_inks(inks[0], width, row);
    }
    return STATUS_OK;
}

/* A function of its own, so that nothing local changes between setjmp and longjmp. */
static Status read_guarded(Decoder *decoder, const Tensor *file, Tensor *image) {
    if (setjmp(decoder->escape))
        return decoder->error->status;
    return read_picture(decoder, file, image);
}

Status image_decode_jpeg(const Tensor *file, Tensor *image, Error *error) {
    Decoder decoder = {.progress.progress_monitor = count_scans, .error = error};
    decoder.jpeg.err = jpeg_std_error(&decoder.errors);
    decoder.jpeg.client_data = &decoder;
    decoder.errors.error_exit = fail;
    decoder.errors.emit_message = fail_on_warning;
    Status status = read_guarded(&decoder, file, image);
    jpeg_destroy_decompress(&decoder.jpeg);
    return status;
}
