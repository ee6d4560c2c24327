#include "kernels/core/names.h"

#include <string.h>

#include "kernels/core/util.h"

enum { COMPARED_LENGTH = 64 }; /* a suggestion looks no further, which bounds its cost */

static int lower(char letter) {
    return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
}

/* `a` ends at its NUL or at `a_stop`. */
static bool match_until(const char *a, char a_stop, const char *b) {
    for (;; a++, b++) {
        while (*a == '_')
            a++;
        while (*b == '_')
            b++;
        if (*a == '\0' || *a == a_stop)
            return *b == '\0';
        if (lower(*a) != lower(*b))
            return false;
    }
}

bool names_match(const char *a, const char *b) {
    return match_until(a, '\0', b);
}

bool names_match_any(const char *list, const char *name) {
    for (const char *word = list; word && *word; word += strspn(word, " ")) {
        if (match_until(word, ' ', name))
            return true;
        word += strcspn(word, " ");
    }
    return false;
}

static int simplify(const char *name, int letters[COMPARED_LENGTH]) {
    int length = 0;
    for (; *name && length < COMPARED_LENGTH; name++)
        if (*name != '_')
            letters[length++] = lower(*name);
    return length;
}

/* Levenshtein's distance, with a swap of two neighbours as one edit. */
static int edit_distance(const char *first, const char *second) {
    int a[COMPARED_LENGTH];
    int b[COMPARED_LENGTH];
    int a_length = simplify(first, a);
    int b_length = simplify(second, b);
    int edits[COMPARED_LENGTH + 1][COMPARED_LENGTH + 1] = {{0}};
    for (int i = 0; i <= a_length; i++)
        edits[i][0] = i;
    for (int j = 0; j <= b_length; j++)
        edits[0][j] = j;
    for (int i = 1; i <= a_length; i++) {
        for (int j = 1; j <= b_length; j++) {
            int64_t best = edits[i - 1][j - 1] + (a[i - 1] != b[j - 1]);
            best = min_i64(best, min_i64(edits[i - 1][j], edits[i][j - 1]) + 1);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = min_i64(best, edits[i - 2][j - 2] + 1);
            edits[i][j] = (int)best;
        }
    }
    return edits[a_length][b_length];
}

void names_offer(NameSearch *search, const char *valid) {
    int distance = edit_distance(search->typed, valid);
    if (!search->nearest || distance < search->distance) {
        search->nearest = valid;
        search->distance = distance;
    }
}
