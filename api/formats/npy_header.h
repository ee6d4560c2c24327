/* The header of an .npy file, for npy.c. */
#pragma once

#include "kernels/core/shape.h"
#include "kernels/core/text.h"

typedef struct NpyHeader {
    DType dtype;
    Shape shape;
    size_t item_bytes; /* of one element in the file */
    bool unicode;      /* BYTES elements are UTF-32, not bytes; either is padded with zeros */
    bool big_endian;
    bool fortran_order;
} NpyHeader;

/* Sets `data_offset` to where the elements start. */
Status npy_header_read(const char *data, size_t bytes, NpyHeader *header, size_t *data_offset,
                       Error *error);

/* Writes it as little-endian and row-major. */
Status npy_header_write(const NpyHeader *header, Text *text, Error *error);
