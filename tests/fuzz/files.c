/* The targets for files of tensors: npy, safetensors and CSV. */
#include <string.h>

#include "api/formats/csv.h"
#include "api/formats/detect.h"
#include "api/formats/npy.h"
#include "api/formats/safetensors.h"
#include "api/table_reply.h"
#include "tests/fuzz/fuzz.h"

static void require_sound(const Tensor *tensor) {
    Error error;
    PROMISE(tensor->dtype == DTYPE_NONE || tensor_check(tensor, &error) == STATUS_OK);
}

/* Every upload is first told by its content. */
static void detect(const char *data, size_t bytes) {
    Error error;
    Format format;
    fuzz_accepted(format_detect(data, bytes, &format, &error), &error);
}

static void require_round_trip(const Tensor *tensor) {
    Error error;
    Text file = {0};
    Tensor payload, again;
    if (fuzz_accepted(npy_write(tensor, &file, &payload, &error), &error)) {
        text_append(&file, payload.data, payload.bytes);
        tensor_release(&payload);
        PROMISE(npy_read(file.data, file.length, &again, &error) == STATUS_OK);
        PROMISE(again.dtype == tensor->dtype && shape_equal(&again.shape, &tensor->shape));
        PROMISE(again.bytes == tensor->bytes && memcmp(again.data, tensor->data, again.bytes) == 0);
        tensor_release(&again);
    }
    text_destroy(&file);
}

void fuzz_npy(char *data, size_t bytes) {
    detect(data, bytes);
    Error error;
    Tensor tensor;
    if (!fuzz_accepted(npy_read(data, bytes, &tensor, &error), &error))
        return;
    require_sound(&tensor);
    require_round_trip(&tensor);
    tensor_release(&tensor);
}

void fuzz_safetensors(char *data, size_t bytes) {
    detect(data, bytes);
    Error error;
    Region region = {0};
    NamedTensor *tensors;
    int count;
    bool read =
        fuzz_accepted(safetensors_read(data, bytes, &region, &tensors, &count, &error), &error);
    for (int i = 0; read && i < count; i++) {
        const Tensor *tensor = &tensors[i].tensor;
        PROMISE((char *)tensor->data >= data &&
                (char *)tensor->data + tensor->bytes <= data + bytes);
        require_sound(tensor);
    }
    region_destroy(&region);
}

/* `line` is like "label=kind&header=true". */
static CsvQuery read_query(char *line) {
    CsvQuery query = {0};
    while (line) {
        char *value = strsep(&line, "&");
        const char *key = strsep(&value, "=");
        for (int i = 0; i < CSV_KEY_COUNT; i++)
            if (strcmp(key, csv_key_names[i]) == 0)
                query.values[i] = value;
    }
    return query;
}

static void check_table(const CsvTable *table) {
    require_sound(&table->features);
    require_sound(&table->labels);
    require_sound(&table->classes);
    int64_t rows = table->features.shape.dims[0];
    PROMISE(table->labels.dtype == DTYPE_NONE || table->labels.shape.dims[0] == rows);
    for (int64_t row = 0; table->classes.dtype != DTYPE_NONE && row < rows; row++) {
        int64_t code = dtype_load_integer(table->labels.dtype, table->labels.data, row);
        PROMISE(code >= 0 && code < table->classes.shape.dims[0]);
    }
    Text reply = {0};
    table_reply_write(&reply, table);
    fuzz_require_json(&reply);
    text_destroy(&reply);
}

/* The first line is the query. */
void fuzz_csv(char *data, size_t bytes) {
    CsvQuery query = read_query(fuzz_take_line(&data, &bytes));
    Error error;
    CsvTable table = {0};
    if (fuzz_accepted(csv_read(data, bytes, &query, &table, &error), &error))
        check_table(&table);
    csv_destroy(&table);
}
