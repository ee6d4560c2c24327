#include "api/table_reply.h"

#include <inttypes.h>

#include "api/json_write.h"

static void write_member(Text *text, const char *key, const char *value) {
    if (!value)
        return;
    text_printf(text, ",\"%s\":", key);
    json_write_string(text, value);
}

static void write_column(Text *text, const CsvColumn *column) {
    static const char *const uses[] = {
        [CSV_LEFT_OUT] = "left_out", [CSV_FEATURE] = "feature", [CSV_TARGET] = "label"};
    text_add(text, "{\"name\":");
    json_write_string(text, column->name);
    write_member(text, "use", uses[column->use]);
    if (column->use == CSV_FEATURE)
        text_printf(text, ",\"index\":%" PRId64, column->index);
    write_member(text, "why", column->why);
    write_member(text, "holds", column->holds);
    write_member(text, "example", column->example);
    text_printf(text, ",\"missing\":%" PRId64 "}", column->missing);
}

static void write_left_out(Text *text, const CsvTable *table) {
    text_add(text, ",\"left_out\":{\"lines\":[");
    for (int i = 0; i < table->omission_count; i++) {
        json_write_separator(text, i);
        text_printf(text, "{\"line\":%" PRId64, table->omissions[i].line);
        write_member(text, "why", table->omissions[i].why);
        write_member(text, "text", table->omissions[i].text);
        text_add(text, "}");
    }
    text_printf(text,
                "],\"empty_lines\":%" PRId64 ",\"skipped_lines\":%" PRId64
                ",\"unlabelled_rows\":%" PRId64 "}",
                table->empty_lines, table->skipped_lines, table->unlabelled_rows);
}

void table_reply_write(Text *text, const CsvTable *table) {
    text_printf(text, "{\"rows\":%" PRId64, table->features.shape.dims[0]);
    write_member(text, "encoding", table->encoding);
    write_member(text, "delimiter", table->delimiter);
    write_member(text, "decimal", table->decimal);
    text_add(text, ",\"header_line\":");
    if (table->header_line)
        json_write_integer(text, table->header_line);
    else
        text_add(text, "null");
    text_add(text, ",\"columns\":[");
    for (int i = 0; i < table->column_count; i++) {
        json_write_separator(text, i);
        write_column(text, &table->columns[i]);
    }
    text_add(text, "]");
    write_left_out(text, table);
    text_add(text, ",\"warnings\":[");
    for (int i = 0; i < table->warning_count; i++) {
        json_write_separator(text, i);
        json_write_string(text, table->warnings[i]);
    }
    text_add(text, "]}");
}
