/* cuDNN finds attention by matching a pattern, so the operations here, their order and the types of
 * the tensors between them are those of NVIDIA's cudnn-frontend, even where one changes nothing. */
#include "kernels/ops/attention/flash_graph_cuda.h"

#include "kernels/cuda/cudnn_algebra.h"

typedef struct Writer {
    CudnnBuilder *builder;
    const Flash *flash;
    FlashSlot *slots;
} Writer;

static CudnnValue argument(const Writer *w, FlashSlot slot, CudnnTensor tensor) {
    if (w->builder->argument_count < CUDNN_BUILDER_MAX_ARGUMENTS)
        w->slots[w->builder->argument_count] = slot;
    return cudnn_argument_value(w->builder, tensor);
}

static CudnnValue scalar(const Writer *w, FlashSlot slot) {
    DType dtype = slot == SLOT_DIAGONAL ? DTYPE_INT32 : DTYPE_FP32;
    return argument(w, slot, (CudnnTensor){dtype, 4, {1, 1, 1, 1}, {1, 1, 1, 1}, .by_value = true});
}

static CudnnValue device_scalar(const Writer *w, FlashSlot slot) {
    return argument(w, slot, cudnn_dense(DTYPE_FP32, 1, 1, 1, 1));
}

static CudnnValue rescale(const Writer *w, CudnnValue x, FlashSlot slot) {
    return CUDNN_APPLY(w->builder, FP32, MUL, x, device_scalar(w, slot));
}

static CudnnTensor of_queries(const Flash *flash, HeadStrides strides, int64_t size) {
    return (CudnnTensor){flash->dtype,
                         4,
                         {flash->batch, flash->heads, flash->queries, size},
                         {strides.item, strides.head, strides.row, 1}};
}

static CudnnTensor of_keys(const Flash *flash, HeadStrides strides, int64_t size) {
    CudnnTensor tensor = of_queries(flash, strides, size);
    tensor.dims[1] = flash->key_heads;
    tensor.dims[2] = flash->keys;
    return tensor;
}

/* FP32, with `columns` for each query. */
static CudnnTensor by_row(const Flash *flash, int64_t columns) {
    return cudnn_dense(DTYPE_FP32, flash->batch, flash->heads, flash->queries, columns);
}

/* The dot product of each query's row in `a` with each key's column in `b`. */
static CudnnValue pair_up(const Writer *w, CudnnValue a, CudnnValue b) {
    CudnnValue pairs = cudnn_virtual_value(w->builder, by_row(w->flash, w->flash->keys));
    return cudnn_matmul(w->builder, a, b, pairs);
}

static CudnnValue reduce_rows(const Writer *w, cudnnReduceTensorOp_t kind, CudnnValue x) {
    return cudnn_reduce(w->builder, kind, x, cudnn_virtual_value(w->builder, by_row(w->flash, 1)));
}

static CudnnValue score(const Writer *w, CudnnValue q, CudnnValue k, CudnnValue scale) {
    const Flash *flash = w->flash;
    CudnnValue scores = CUDNN_APPLY(w->builder, FP32, MUL, pair_up(w, q, k), scale);
    if (flash->dtype == DTYPE_FP8E4M3)
        scores = rescale(w, rescale(w, scores, SLOT_FACTOR), SLOT_UNIT);
    if (flash->bias_dtype == DTYPE_NONE)
        return scores;
    CudnnTensor bias = cudnn_dense(flash->bias_dtype, flash->bias_items, flash->bias_heads,
                                   flash->bias_rows, flash->keys);
    return CUDNN_APPLY(w->builder, FP32, ADD, scores, argument(w, SLOT_BIAS, bias));
}

static CudnnValue hide_future(const Writer *w, CudnnValue scores) {
    CudnnBuilder *builder = w->builder;
    if (w->flash->diagonal >= w->flash->keys - 1)
        return scores;
    CudnnValue rows = CUDNN_APPLY(builder, INT32, GEN_INDEX, scores, .axis = 2);
    CudnnValue columns = CUDNN_APPLY(builder, INT32, GEN_INDEX, scores, .axis = 3);
    if (w->flash->diagonal != 0)
        rows = CUDNN_APPLY(builder, INT32, ADD, rows, scalar(w, SLOT_DIAGONAL),
                           .compute = DTYPE_INT32);
    CudnnValue seen = CUDNN_APPLY(builder, BOOL, CMP_GE, rows, columns, .compute = DTYPE_BOOL);
    return CUDNN_APPLY(builder, FP32, BINARY_SELECT, scores, scalar(w, SLOT_MINUS_INFINITY), seen);
}

/* Also writes each row's log-sum-exp. */
static CudnnValue softmax(const Writer *w, CudnnValue scores, DType dtype) {
    CudnnBuilder *builder = w->builder;
    CudnnValue top = reduce_rows(w, CUDNN_REDUCE_TENSOR_MAX, scores);
    CudnnValue shifted = CUDNN_APPLY(builder, FP32, SUB, scores, top);
    CudnnValue powers = CUDNN_APPLY(builder, FP32, EXP, shifted);
    CudnnValue sum = reduce_rows(w, CUDNN_REDUCE_TENSOR_ADD, powers);
    CudnnValue logarithm = CUDNN_APPLY(builder, FP32, LOG, sum);
    cudnn_pointwise(builder, &(CudnnPointwise){CUDNN_POINTWISE_ADD, top, logarithm},
                    argument(w, SLOT_LSE, by_row(w->flash, 1)));
    return cudnn_apply(builder, dtype, &(CudnnPointwise){CUDNN_POINTWISE_DIV, powers, sum});
}

/* The weights are amplified into FP8's range, and Y stays in the units of V. */
static void mix_in_fp8(const Writer *w, CudnnValue weights, CudnnValue v, CudnnValue y) {
    CudnnBuilder *builder = w->builder;
    cudnn_reduce(builder, CUDNN_REDUCE_TENSOR_AMAX, weights, device_scalar(w, SLOT_LARGEST_WEIGHT));
    CudnnValue amplified = CUDNN_APPLY(builder, FP8E4M3, MUL, weights, device_scalar(w, SLOT_GAIN));
    CudnnValue sums = cudnn_virtual_value(builder, by_row(w->flash, w->flash->value_size));
    cudnn_matmul(builder, amplified, v, sums);
    sums = rescale(w, rescale(w, sums, SLOT_INVERSE_GAIN), SLOT_UNIT);
    cudnn_pointwise(builder,
                    &(CudnnPointwise){CUDNN_POINTWISE_MUL, sums, device_scalar(w, SLOT_UNIT)}, y);
    cudnn_reduce(builder, CUDNN_REDUCE_TENSOR_AMAX, sums, device_scalar(w, SLOT_LARGEST_Y));
}

void flash_graph_forward(CudnnBuilder *builder, const Flash *flash,
                         FlashSlot slots[CUDNN_BUILDER_MAX_ARGUMENTS]) {
    const Writer *w = &(Writer){builder, flash, slots};
    CudnnValue q = argument(w, SLOT_Q, of_queries(flash, flash->q, flash->head_size));
    CudnnValue k =
        argument(w, SLOT_K, cudnn_transposed(of_keys(flash, flash->k, flash->head_size)));
    CudnnValue v = argument(w, SLOT_V, of_keys(flash, flash->v, flash->value_size));
    CudnnValue y = argument(w, SLOT_Y, of_queries(flash, flash->y, flash->value_size));
    CudnnValue scores = hide_future(w, score(w, q, k, scalar(w, SLOT_SCALE)));
    if (flash->dtype == DTYPE_FP8E4M3)
        mix_in_fp8(w, softmax(w, scores, DTYPE_FP32), v, y);
    else
        cudnn_matmul(builder, softmax(w, scores, flash->dtype), v, y);
}

static CudnnValue find_means(const Writer *w, CudnnValue dy) {
    CudnnValue y = argument(w, SLOT_Y, dy.tensor);
    CudnnValue terms = cudnn_virtual_value(w->builder, by_row(w->flash, w->flash->value_size));
    cudnn_pointwise(w->builder, &(CudnnPointwise){CUDNN_POINTWISE_MUL, dy, y}, terms);
    CudnnValue sums = reduce_rows(w, CUDNN_REDUCE_TENSOR_ADD, terms);
    CudnnValue one = scalar(w, SLOT_ONE); /* where dropout's factor would be */
    return cudnn_pointwise(w->builder, &(CudnnPointwise){CUDNN_POINTWISE_MUL, sums, one},
                           argument(w, SLOT_MEANS, by_row(w->flash, 1)));
}

static CudnnValue transpose(const Writer *w, CudnnValue x, DType dtype) {
    CudnnTensor tensor = cudnn_transposed(x.tensor);
    tensor.dtype = dtype;
    return cudnn_reshape(w->builder, x, cudnn_virtual_value(w->builder, tensor));
}

/* Writes `gradient`: for each key, the sum of `rows` by its column of `weights`, over its group. */
static void sum_for_keys(const Writer *w, CudnnValue weights, CudnnValue rows,
                         CudnnValue gradient) {
    const Flash *flash = w->flash;
    CudnnValue columns = transpose(w, weights, flash->dtype);
    if (flash->heads == flash->key_heads) {
        cudnn_matmul(w->builder, columns, rows, gradient);
        return;
    }
    CudnnTensor by_head =
        cudnn_dense(flash->dtype, flash->batch, flash->heads, flash->keys, rows.tensor.dims[3]);
    CudnnValue parts =
        cudnn_matmul(w->builder, columns, rows, cudnn_virtual_value(w->builder, by_head));
    cudnn_reduce(w->builder, CUDNN_REDUCE_TENSOR_ADD, parts, gradient);
}

void flash_graph_backward(CudnnBuilder *builder, const Flash *flash,
                          FlashSlot slots[CUDNN_BUILDER_MAX_ARGUMENTS]) {
    const Writer *w = &(Writer){builder, flash, slots};
    CudnnTensor keys = of_keys(flash, flash->k, flash->head_size);
    CudnnTensor values = of_keys(flash, flash->v, flash->value_size);
    CudnnValue q = argument(w, SLOT_Q, of_queries(flash, flash->q, flash->head_size));
    CudnnValue k = argument(w, SLOT_K, cudnn_transposed(keys));
    CudnnValue v = argument(w, SLOT_V, cudnn_transposed(values));
    CudnnValue dy = argument(w, SLOT_DY, of_queries(flash, flash->y, flash->value_size));
    CudnnValue lse = argument(w, SLOT_LSE, by_row(flash, 1)), scale = scalar(w, SLOT_SCALE);
    CudnnValue means = find_means(w, dy);

    CudnnValue shifted = CUDNN_APPLY(builder, FP32, SUB, score(w, q, k, scale), lse);
    CudnnValue weights = CUDNN_APPLY(builder, FP32, EXP, hide_future(w, shifted));
    sum_for_keys(w, weights, dy, argument(w, SLOT_DV, values));

    CudnnValue centred = CUDNN_APPLY(builder, FP32, SUB, pair_up(w, dy, v), means);
    CudnnValue dscores = CUDNN_APPLY(builder, FP32, MUL, centred, weights);
    CudnnValue dproducts = CUDNN_APPLY(builder, FP32, MUL, dscores, scale);
    sum_for_keys(w, dproducts, q, argument(w, SLOT_DK, keys));

    CudnnValue sums = argument(w, SLOT_DQ_SUMS, by_row(flash, flash->head_size));
    cudnn_matmul(builder, dproducts, transpose(w, k, DTYPE_FP32), sums);
    cudnn_pointwise(builder, &(CudnnPointwise){CUDNN_POINTWISE_IDENTITY, sums},
                    argument(w, SLOT_DQ, q.tensor));
}
