/* The second reading of the data, into tensors. */
#include "api/formats/csv/reader.h"

static Status store(Part *part, int64_t column, int64_t line, const Tensor *tensor, int64_t index) {
    static const char *const faults[] = {
        [CELL_IS_MISSING] = "is a missing value, which there is no way to write in",
        [CELL_IS_FRACTION] = "is not a whole number, so it does not fit",
        [CELL_IS_OUT_OF_RANGE] = "is beyond the range of",
    };
    const Reader *reader = part->reader;
    Cell cell = part->cells[column];
    CellResult result = cell_store(cell, reader->options.missing, reader->decimal, tensor->dtype,
                                   tensor->data, index);
    if (result == CELL_STORED)
        return STATUS_OK;
    const char *advice = column == reader->label       ? "give classes=true to read it as text"
                         : tensor->dtype == DTYPE_FP64 ? "leave the column out with drop=COLUMN"
                                                       : "give another datatype, like FP64";
    return INVALID(&part->error, "datatype",
                   "\"%.*s\" in column \"%.60s\" on line %" PRId64 " %s %s; %s", CELL_SHOWN(cell),
                   reader->table->columns[column].name, line, faults[result],
                   dtype_name(tensor->dtype), advice);
}

static Status convert_part(Part *part) {
    const Reader *reader = part->reader;
    const CsvTable *table = reader->table;
    Scanner scanner = part_scanner(part);
    int64_t row = part->first_row;
    for (Record record; scanner_next(&scanner, &record);) {
        if (reader_skips_row(reader, part->cells))
            continue;
        int64_t first = row * reader->feature_count;
        for (int64_t i = 0; i < reader->width; i++)
            if (table->columns[i].use == CSV_FEATURE)
                TRY(store(part, i, record.start.line, &table->features,
                          first + table->columns[i].index));
        if (reader->label_cells)
            reader->label_cells[row] = part->cells[reader->label];
        else if (reader->label >= 0)
            TRY(store(part, reader->label, record.start.line, &table->labels, row));
        row++;
    }
    return STATUS_OK;
}

Status reader_convert(Reader *reader) {
    CsvTable *table = reader->table;
    bool has_classes = reader->label_dtype == DTYPE_BYTES;
    TRY(tensor_create(reader->options.dtype, &SHAPE(reader->rows, reader->feature_count),
                      &table->features, reader->error));
    if (reader->label >= 0)
        TRY(tensor_create(has_classes ? DTYPE_INT64 : reader->label_dtype, &SHAPE(reader->rows),
                          &table->labels, reader->error));
    if (has_classes)
        TRY(READER_NEW(reader, reader->rows, &reader->label_cells));
    TRY(reader_run_parts(reader, convert_part));
    return has_classes ? reader_encode_classes(reader) : STATUS_OK;
}
