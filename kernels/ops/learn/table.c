#include "kernels/ops/learn/table.h"

#include <inttypes.h>
#include <math.h>
#include <sys/random.h>

#include "kernels/core/util.h"
#include "kernels/ops/learn/table_device.h"

/* Leaves room to round a count of rows up to whole tiles within an int. */
enum { LONGEST_SIDE = 2000000000 };

/* Completes an error whose message is set. */
static Status refuse_at(const char *section, const char *name, Error *error) {
    error_locate(error, "%s.%s", section, name);
    return STATUS_INVALID_ARGUMENT;
}

#define REFUSE(error, section, name, ...) \
    (error_format(error, STATUS_INVALID_ARGUMENT, __VA_ARGS__), refuse_at(section, name, error))

Status table_check(const Node *node, int port, int64_t least_rows, Error *error) {
    const char *name = node->op->inputs[port].name;
    const Shape *shape = &node->inputs[port]->shape;
    if (shape->rank != 2)
        return REFUSE(error, "inputs", name,
                      "%s has shape %s, but must be [rows, columns]; a single column is [rows, 1], "
                      "and a single row [1, columns]",
                      name, shape_text(shape).text);
    if (shape->dims[0] < least_rows || shape->dims[1] < 1)
        return REFUSE(error, "inputs", name,
                      "%s has shape %s, but needs at least %" PRId64 " row(s) and 1 column", name,
                      shape_text(shape).text, least_rows);
    if (max_i64(shape->dims[0], shape->dims[1]) > LONGEST_SIDE)
        return REFUSE(error, "inputs", name, "%s has shape %s, but a side may be at most %d", name,
                      shape_text(shape).text, LONGEST_SIDE);
    return STATUS_OK;
}

Status table_check_targets(const Node *node, int port, Error *error) {
    const char *name = node->op->inputs[port].name;
    const Shape *shape = &node->inputs[port]->shape;
    int64_t rows = node->inputs[0]->shape.dims[0];
    if (shape->rank < 1 || shape->rank > 2 || shape->dims[0] != rows)
        return REFUSE(error, "inputs", name,
                      "%s has shape %s, but needs an entry for each of the %" PRId64 " rows of %s",
                      name, shape_text(shape).text, rows, node->op->inputs[0].name);
    return shape->rank == 2 ? table_check(node, port, 0, error) : STATUS_OK;
}

Status table_check_fitted(const Node *node, int port, int least_rank, int most_rank, Error *error) {
    const char *name = node->op->inputs[port].name;
    const Shape *shape = &node->inputs[port]->shape;
    int64_t columns = node->inputs[0]->shape.dims[1];
    if (shape->rank >= least_rank && shape->rank <= most_rank &&
        shape->dims[shape->rank - 1] == columns)
        return STATUS_OK;
    return REFUSE(error, "inputs", name,
                  "%s has shape %s, but X has %" PRId64 " columns, so it must be [%s%" PRId64 "]",
                  name, shape_text(shape).text, columns,
                  least_rank == 2 || (most_rank == 2 && shape->rank >= 2) ? "count, " : "",
                  columns);
}

Status table_check_amount(const Node *node, const char *name, Error *error) {
    double value = node_real(node, name);
    if (value >= 0 && isfinite(value))
        return STATUS_OK;
    return REFUSE(error, "attributes", name, "%s is %g, but must be finite and at least 0", name,
                  value);
}

Status table_check_range(const Node *node, const char *name, int64_t least, int64_t most,
                         Error *error) {
    int64_t value = node_int(node, name);
    if (value >= least && value <= most)
        return STATUS_OK;
    return REFUSE(error, "attributes", name,
                  "%s is %" PRId64 ", but must be from %" PRId64 " to %" PRId64, name, value, least,
                  most);
}

Status table_check_seed(const Node *node, Error *error) {
    return table_check_range(node, "random_state", 0, UINT32_MAX, error);
}

uint32_t table_seed(const Node *node) {
    const Attribute *attribute = node_attribute(node, "random_state");
    uint32_t seed = (uint32_t)attribute->integer;
    if (!attribute->given && getrandom(&seed, sizeof seed, GRND_NONBLOCK) < 0)
        seed = (uint32_t)clock_ns();
    return seed;
}

static bool is_shared(const Procedure *procedure, int port) {
    return procedure->member && procedure->member->row_inputs >> port & 1;
}

bool table_is_shared(const Procedure *procedure, const Table *table) {
    for (int port = 0; port < procedure->node->input_count; port++)
        if (is_shared(procedure, port) && table->name == procedure->node->op->inputs[port].name)
            return true;
    return false;
}

int64_t table_all_rows(const Procedure *procedure, const Table *table) {
    return table_is_shared(procedure, table) ? procedure->node->inputs[0]->shape.dims[0]
                                             : table->rows;
}

Table table_of(const Procedure *procedure, int port) {
    const Value *value = procedure->node->inputs[port];
    return (Table){
        .data = procedure->inputs[port],
        .dtype = value->dtype,
        .rows = is_shared(procedure, port) ? procedure->member->rows : value->shape.dims[0],
        .columns = value->shape.rank > 1 ? value->shape.dims[1] : 1,
        .name = procedure->node->op->inputs[port].name,
    };
}

Table table_rows(const Table *table, int64_t first, int64_t most) {
    Table part = *table;
    size_t skipped = (size_t)(first * table->columns) * dtype_size(table->dtype);
    part.data = (const char *)table->data + skipped;
    part.rows = min_i64(most, table->rows - first);
    return part;
}

void table_read_row(const Table *table, int64_t row, const double *origin, double *target) {
    int64_t columns = table->columns, start = row * columns;
    if (table->dtype == DTYPE_FP32)
        for (int64_t j = 0; j < columns; j++)
            target[j] = ((const float *)table->data)[start + j] - origin[j];
    else
        for (int64_t j = 0; j < columns; j++)
            target[j] = ((const double *)table->data)[start + j] - origin[j];
}

static Status convert_on_host(Procedure *procedure, const Table *table, DType dtype, void *target) {
    (void)procedure;
    dtype_convert(dtype, target, table->dtype, table->data, table->rows * table->columns);
    return STATUS_OK;
}

static double element_of(const Table *table, int64_t index) {
    if (table->dtype == DTYPE_FP32)
        return ((const float *)table->data)[index];
    return dtype_load(table->dtype, table->data, index);
}

static Status find_on_host(Procedure *procedure, const Table *table, bool allow_nan,
                           int64_t *index) {
    (void)procedure;
    for (*index = 0; *index < table->rows * table->columns; ++*index) {
        double element = element_of(table, *index);
        if (allow_nan ? isinf(element) : !isfinite(element))
            return STATUS_OK;
    }
    *index = -1;
    return STATUS_OK;
}

static const TableDevice *device_of(const Procedure *procedure) {
    static const TableDevice host = {convert_on_host, find_on_host};
#ifdef TENSORPOST_CUDA
    if (procedure->device->kind == DEVICE_CUDA)
        return &table_cuda;
#endif
    (void)procedure;
    return &host;
}

Status table_convert(Procedure *procedure, Table *table, DType dtype) {
    if (table->dtype == dtype)
        return STATUS_OK;
    void *copy;
    size_t count = (size_t)(table->rows * table->columns);
    TRY(procedure_allocate(procedure, count, dtype_size(dtype), &copy));
    TRY(device_of(procedure)->convert(procedure, table, dtype, copy));
    table->data = copy;
    table->dtype = dtype;
    return STATUS_OK;
}

Status table_output(Procedure *procedure, int port, DType dtype, const Shape *shape,
                    DType source_dtype, const void *source) {
    if (!procedure->node->outputs[port])
        return STATUS_OK;
    void *output;
    TRY(procedure_output(procedure, port, dtype, shape, &output));
    Table table = {source, source_dtype, shape_count(shape), 1};
    return device_of(procedure)->convert(procedure, &table, dtype, output);
}

Status table_check_finite(Procedure *procedure, const Table *table, bool allow_nan) {
    if (!dtype_in(table->dtype, TYPES_FLOAT))
        return STATUS_OK;
    int64_t index;
    TRY(device_of(procedure)->find_not_finite(procedure, table, allow_nan, &index));
    if (index < 0)
        return STATUS_OK;
    double element;
    size_t size = dtype_size(table->dtype);
    TRY(procedure_copy(procedure, &element, (const char *)table->data + (size_t)index * size,
                       size));
    bool is_nan = isnan(dtype_load(table->dtype, &element, 0));
    if (table_is_shared(procedure, table))
        index += procedure->member->first_row * table->columns;
    return table_refuse_element(table->name, table->columns, index, is_nan, procedure->error);
}

Status table_refuse_element(const char *name, int64_t columns, int64_t index, bool is_nan,
                            Error *error) {
    return REFUSE(error, "inputs", name,
                  "%s holds %s at row %" PRId64 ", column %" PRId64
                  " (counting from 0); drop that row, or put a finite number there",
                  name, is_nan ? "NaN" : "Infinity", index / columns, index % columns);
}
