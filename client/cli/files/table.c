/* CSV files as inputs, and what the user should know of how they were read. */
#include <string.h>

#include "api/formats/csv.h"
#include "client/cli/files/input.h"
#include "client/cli/options.h"
#include "client/cli/process.h"
#include "client/cli/terminal.h"

enum { MOST_NAMED = 8 };

static CsvKey key_named(const char *name) {
    NameSearch search = {.typed = name};
    Text all = {0};
    for (int key = 0; key < CSV_KEY_COUNT; key++) {
        if (strcmp(name, csv_key_names[key]) == 0)
            return (CsvKey)key;
        names_offer(&search, csv_key_names[key]);
    }
    for (int key = 0; key < CSV_KEY_COUNT; key++)
        text_printf(&all, "%s%s", key ? ", " : "; it takes ", csv_key_names[key]);
    const char *advice = suggestion(&search, "");
    quit(EXIT_USAGE, "--csv has no key \"%s\"%s", name, *advice ? advice : own_text(&all));
}

static CsvQuery query_of_options(void) {
    CsvQuery query = {0};
    query.values[CSV_LABEL] = option_text(OPTION_LABEL, NULL);
    if (option_is_set(OPTION_DATATYPE))
        query.values[CSV_DATATYPE] = dtype_name(input_datatype(DTYPE_NONE));
    Words given = option_values(OPTION_CSV);
    for (int i = 0; i < given.count; i++) {
        const char *value = given.items[i], *name = word_take_name(&value);
        if (!name)
            quit(EXIT_USAGE, "--csv takes KEY=VALUE, like decimal=comma, not \"%s\"", value);
        query.values[key_named(name)] = value;
    }
    return query;
}

const char *const *table_options(void) {
    CsvQuery query = query_of_options();
    const char **pairs = allocate(2 * CSV_KEY_COUNT + 1, sizeof *pairs), **next = pairs;
    for (int key = 0; key < CSV_KEY_COUNT; key++) {
        if (query.values[key]) {
            *next++ = csv_key_names[key];
            *next++ = query.values[key];
        }
    }
    return pairs;
}

static void add_item(Text *list, int index, const char *item) {
    if (index <= MOST_NAMED)
        text_printf(list, "%s%s", index ? ", " : "", index < MOST_NAMED ? item : "...");
}

static void tell_columns(const CsvTable *table, const char *name) {
    Text list = {0};
    int count = 0;
    int64_t missing = 0;
    for (const CsvColumn *column = table->columns; column < table->columns + table->column_count;
         column++) {
        if (column->use == CSV_LEFT_OUT)
            add_item(&list, count++, printed("\"%s\" (%s)", column->name, column->why));
        else
            missing += column->missing;
    }
    if (count > 0)
        note("%s: left out the column%s %s", name, count > 1 ? "s" : "", own_text(&list));
    if (missing > 0)
        note("%s: read %lld missing value%s as NaN", name, (long long)missing,
             missing > 1 ? "s" : "");
}

static void tell_classes(const Tensor *classes, const char *name) {
    Text list = {0};
    const char *next = classes->data;
    for (int i = 0; i <= MOST_NAMED && i < shape_count(&classes->shape); i++) {
        uint32_t length;
        memcpy(&length, next, sizeof length);
        next += sizeof length;
        add_item(&list, i, printed("%d is \"%.*s\"", i, (int)length, next));
        next += length;
    }
    note("%s: of the classes, %s", name, own_text(&list));
}

static void tell(const CsvTable *table, const char *name) {
    for (int i = 0; i < table->omission_count && i < MOST_NAMED; i++)
        note("%s: left out line %lld (%s): %s", name, (long long)table->omissions[i].line,
             table->omissions[i].why, table->omissions[i].text);
    if (table->omission_count > MOST_NAMED)
        note("%s: left out %d more lines", name, table->omission_count - MOST_NAMED);
    if (table->classes.dtype != DTYPE_NONE)
        tell_classes(&table->classes, name);
    for (int i = 0; i < table->warning_count; i++)
        note("%s: %s", name, table->warnings[i]);
}

static void release_table(void *table) {
    csv_destroy(table);
}

Inputs table_read(File file, const char *column, const Demand *wanted) {
    CsvQuery query = query_of_options();
    if (column)
        query.values[CSV_LABEL] = column;
    if (!query.values[CSV_DATATYPE] && dtype_in(wanted->dtype, TYPES_NUMBER | TYPE(BOOL)))
        query.values[CSV_DATATYPE] = dtype_name(wanted->dtype);
    CsvTable *table = own(allocate(1, sizeof *table), release_table);
    Error error;
    if (csv_read(file.data, file.bytes, &query, table, &error) != STATUS_OK)
        quit_with(EXIT_USAGE, printed("%s: %s", file.name, error.message), NULL,
                  strchr(error.message, '=') ? "Give an option of tables as --csv KEY=VALUE."
                                             : NULL);
    if (!column)
        tell_columns(table, file.name);
    tell(table, file.name);
    Inputs inputs = {1, allocate(1, sizeof(Input)), column ? (Tensor){0} : table->labels};
    Tensor *tensor = &inputs.items[0].tensor;
    *tensor = column ? table->labels : table->features;
    /* A file cannot tell a vector from a table of one column or one row. */
    const int64_t *dims = tensor->shape.dims;
    if (wanted->shape.rank == 1 && tensor->shape.rank == 2 && (dims[0] == 1 || dims[1] == 1))
        tensor->shape = SHAPE(dims[0] * dims[1]);
    return inputs;
}
