#include "api/metrics/exposition.h"

#include <string.h>

static void describe(Text *text, const char *name, const char *type, const char *help) {
    text_printf(text, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

void exposition_describe(Text *text, const char *name, const char *help) {
    bool is_counter = strcmp(strrchr(name, '_'), "_total") == 0;
    describe(text, name, is_counter ? "counter" : "gauge", help);
}

void exposition_describe_histogram(Text *text, const char *name, const char *help) {
    describe(text, name, "histogram", help);
}

void exposition_write(Text *text, const char *name, const char *help, double value) {
    exposition_describe(text, name, help);
    text_printf(text, "%s %.15g\n", name, value);
}

void exposition_quote(Text *text, const char *value) {
    text_add(text, "\"");
    for (const char *at = value; *at; at++) {
        if (strchr("\"\\\n", *at))
            text_add(text, "\\");
        text_append(text, *at == '\n' ? "n" : at, 1);
    }
    text_add(text, "\"");
}
