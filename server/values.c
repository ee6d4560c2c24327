#include "server/values.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/core/names.h"
#include "kernels/core/util.h"

bool value_read_size(const char *text, size_t *size) {
    static const struct {
        const char *names;
        double bytes;
    } units[] = {
        {"B", 1},          {"KB", 1e3},       {"MB", 1e6},
        {"GB", 1e9},       {"TB", 1e12},      {"K Ki KiB", KIB},
        {"M Mi MiB", MIB}, {"G Gi GiB", GIB}, {"T Ti TiB", 1024.0 * GIB},
    };
    char *unit;
    double number = strtod(text, &unit);
    unit += strspn(unit, " ");
    double scale = *unit == '\0' ? 1 : 0;
    for (int i = 0; i < COUNT_OF(units); i++) {
        if (names_match_any(units[i].names, unit))
            scale = units[i].bytes;
    }
    double bytes = number * scale;
    if (!(bytes >= 1 && bytes < 0x1p62))
        return false;
    *size = (size_t)bytes;
    return true;
}

bool value_read_count(const char *text, size_t most, size_t *count) {
    char *end;
    long long number = strtoll(text, &end, 10);
    if (*end != '\0' || number < 1 || (size_t)number > most)
        return false;
    *count = (size_t)number;
    return true;
}

bool value_is_word(const char *text, size_t longest, const char *marks) {
    size_t length = 0;
    while (text[length] && (isalnum((unsigned char)text[length]) || strchr(marks, text[length])))
        length++;
    return length > 0 && length <= longest && text[length] == '\0';
}
