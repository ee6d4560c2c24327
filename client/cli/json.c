/* Small helpers round jansson. */
#include "client/cli/json.h"

#include <stdlib.h>
#include <string.h>

#include "client/cli/options.h"
#include "client/cli/process.h"
#include "client/cli/progress.h"
#include "client/cli/terminal.h"

/* With 17 digits, 0.1 would print as 0.10000000000000001. */
enum { DUMP_FLAGS = JSON_ENCODE_ANY | JSON_REAL_PRECISION(15) };

json_t *json_of_result(const tp_result *result) {
    json_error_t error;
    json_t *reply = json_loads(tp_result_json(result), JSON_DECODE_ANY | JSON_ALLOW_NUL, &error);
    if (!reply)
        quit(EXIT_UNREACHABLE, "the server's reply cannot be read: %s", error.text);
    return own_json(reply);
}

json_t *json_of_text(const char *text) {
    json_t *string = json_string(text);
    if (string)
        return string;
    Text escaped = {0};
    terminal_escape(&escaped, text, strlen(text));
    string = json_string(text_string(&escaped));
    text_destroy(&escaped);
    return string;
}

const char *json_text_at(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

double json_number_at(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}

const char *json_shown(const json_t *value) {
    if (!value)
        return "";
    return json_is_string(value) ? json_string_value(value)
                                 : own(json_dumps(value, DUMP_FLAGS), free);
}

const char *json_joined(const json_t *list) {
    Text text = {0};
    for (size_t i = 0; i < json_array_size(list); i++)
        text_printf(&text, "%s%s", i ? ", " : "", json_shown(json_array_get(list, i)));
    return own_text(&text);
}

void json_print(FILE *stream, const json_t *value) {
    progress_clear();
    json_dumpf(value, stream, DUMP_FLAGS | JSON_ENSURE_ASCII | JSON_COMPACT);
}

bool json_answer(const json_t *value) {
    if (!option_is_set(OPTION_JSON))
        return false;
    json_print(stdout, value);
    putchar('\n');
    return true;
}
