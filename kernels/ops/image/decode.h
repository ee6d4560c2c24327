/* Picture files to UINT8 tensors of the shape [height, width, 3], in RGB. Alpha is dropped, and
 * colour profiles and orientation tags are ignored. The caller releases `image` even on failure. */
#pragma once

#include "kernels/core/tensor.h"

Status image_decode_jpeg(const Tensor *file, Tensor *image, Error *error);
Status image_decode_png(const Tensor *file, Tensor *image, Error *error);

/* For the decoders, once a header is read. Refuses a picture of too many pixels. */
Status image_create(int64_t height, int64_t width, Tensor *image, Error *error);
