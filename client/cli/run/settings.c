/* A request's parameters and loop, and values as people type them. */
#include <stdlib.h>
#include <string.h>

#include "client/cli/json.h"
#include "client/cli/run/target.h"
#include "client/src/verbatim.h"

static bool is_json(const char *text) {
    Failure ignored;
    json_t *value = verbatim_parse(text, &ignored);
    bool is_valid = value != NULL;
    json_decref(value);
    return is_valid;
}

const char *typed_as_json(const char *text, bool is_list) {
    if (text[0] == '[' || text[0] == '{') {
        input_parse(text, printed("'%.40s'", text));
        return text;
    }
    if (is_list) {
        Text list = {0};
        for (const char *next = text; *next; next += *next == ',') {
            size_t length = strcspn(next, ",");
            text_printf(&list, "%s%s", list.length ? "," : "",
                        typed_as_json(printed("%.*s", (int)length, next), false));
            next += length;
        }
        return printed("[%s]", own_text(&list));
    }
    if (names_match_any("true false", text))
        return names_match(text, "true") ? "true" : "false";
    if (is_json(with_leading_zero(text)))
        return with_leading_zero(text);
    return own(json_dumps(own_json(json_of_text(text)), JSON_ENCODE_ANY), free);
}

static const char *take_name(const char **word, OptionId option) {
    const char *name = word_take_name(word);
    if (!name)
        quit(EXIT_USAGE, "--%s takes %s, not \"%s\"", options[option].name, options[option].value,
             *word);
    return name;
}

static void set_parameters(tp_request *request) {
    Words given = option_values(OPTION_PARAMETER);
    for (int i = 0; i < given.count; i++) {
        const char *value = given.items[i], *name = take_name(&value, OPTION_PARAMETER);
        tp_request_json(request, printed("{\"parameters\": {%s: %s}}", typed_as_json(name, false),
                                         typed_as_json(value, names_match(name, "devices"))));
    }
    if (option_is_set(OPTION_PRECISION))
        tp_parameter_string(request, "precision", option_text(OPTION_PRECISION, ""));
    if (option_is_set(OPTION_REPORT))
        tp_parameter_string(request, "report", option_text(OPTION_REPORT, ""));
}

static void set_loop(tp_request *request) {
    if (option_is_set(OPTION_REPEAT))
        tp_repeat(request, option_integer(OPTION_REPEAT, 1, 1));
    if (option_is_set(OPTION_UNTIL))
        tp_repeat_until(request, option_text(OPTION_UNTIL, ""));
    Words feeds = option_values(OPTION_FEED);
    for (int i = 0; i < feeds.count; i++) {
        const char *value = feeds.items[i], *input = take_name(&value, OPTION_FEED);
        tp_repeat_feed(request, input, value);
    }
}

void target_configure(const Target *target) {
    set_parameters(target->request);
    set_loop(target->request);
}
