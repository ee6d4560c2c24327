#include "client/src/base64.h"

#include <string.h>

static int digit_value(char digit) {
    if (digit >= 'A' && digit <= 'Z')
        return digit - 'A';
    if (digit >= 'a' && digit <= 'z')
        return digit - 'a' + 26;
    if (digit >= '0' && digit <= '9')
        return digit - '0' + 52;
    return digit == '+' ? 62 : (digit == '/' ? 63 : -1);
}

bool base64_decode(const char *text, unsigned char *target, size_t bytes) {
    if (strlen(text) != (bytes + 2) / 3 * 4)
        return false;
    unsigned bits = 0;
    int bit_count = 0;
    for (size_t done = 0; done < bytes; text++) {
        int value = digit_value(*text);
        if (value < 0)
            return false;
        bits = bits << 6 | (unsigned)value;
        bit_count += 6;
        if (bit_count >= 8) {
            bit_count -= 8;
            target[done++] = (unsigned char)(bits >> bit_count);
        }
    }
    return true;
}
