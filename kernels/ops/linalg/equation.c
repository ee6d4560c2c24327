/* Einsum's equations, like "bij,bjk->bik" and "...ii". Past the 52 letters of ASCII, opt_einsum
 * goes on from U+00C0, so every character from there is a letter too. */
#include "kernels/ops/linalg/equation.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/core/utf8.h"

#define FIELD "attributes.equation"

enum { FIRST_WIDE_LETTER = 0xC0, MOST_BYTES_FOR_A_TERM = 256 };

typedef struct Term {
    Indices letters;
    int ellipsis; /* how many letters precede it; -1 when there is none */
} Term;

int indices_find(const Indices *indices, int index) {
    for (int i = 0; i < indices->count; i++)
        if (indices->list[i] == index)
            return i;
    return -1;
}

static bool at_arrow(const char *text) {
    return strncmp(text, "->", 2) == 0;
}

/* The size of the letter at `text`; 0 if there is none. */
static int scan_letter(const char *text, uint32_t *code) {
    int size = utf8_decode(text, strnlen(text, UTF8_MAX_BYTES), code);
    bool is_ascii = (*code | 0x20) >= 'a' && (*code | 0x20) <= 'z';
    return is_ascii || *code >= FIRST_WIDE_LETTER ? size : 0;
}

static int compare_codes(const void *a, const void *b) {
    return (int)*(const uint32_t *)a - (int)*(const uint32_t *)b;
}

/* equation->letters has room for all that the text has. */
static void list_letters(const char *text, Equation *equation) {
    uint32_t *letters = equation->letters + INDEX_LETTERS;
    size_t count = 0;
    while (*text) {
        int size = scan_letter(text, &letters[count]);
        count += size > 0;
        text += size > 0 ? size : 1;
    }
    qsort(letters, count, sizeof *letters, compare_codes);
    equation->index_count = INDEX_LETTERS;
    for (size_t i = 0; i < count; i++)
        if (letters[i] != equation->letters[equation->index_count - 1])
            equation->letters[equation->index_count++] = letters[i];
}

static int index_of(const Equation *equation, uint32_t code) {
    const uint32_t *found = bsearch(&code, equation->letters, (size_t)equation->index_count,
                                    sizeof code, compare_codes);
    return (int)(found - equation->letters);
}

typedef struct Spelling {
    char text[UTF8_MAX_BYTES + 1];
} Spelling;

static Spelling spell(const Equation *equation, int index) {
    Spelling spelling = {"..."};
    if (index >= INDEX_LETTERS)
        spelling.text[utf8_encode(equation->letters[index], spelling.text)] = '\0';
    return spelling;
}

/* Stops at a comma, an arrow or the end. */
static Status scan_term(const Equation *equation, const char **text, Term *term, Error *error) {
    *term = (Term){.ellipsis = -1};
    for (; **text && **text != ',' && !at_arrow(*text); ++*text) {
        uint32_t code;
        int size = scan_letter(*text, &code);
        if (size && term->letters.count == SHAPE_MAX_RANK)
            return INVALID(error, FIELD, "a term of the equation has more than %d letters",
                           SHAPE_MAX_RANK);
        if (size) {
            term->letters.list[term->letters.count++] = index_of(equation, code);
            *text += size - 1;
        } else if (term->ellipsis < 0 && strncmp(*text, "...", 3) == 0) {
            term->ellipsis = term->letters.count;
            *text += 2;
        } else if (**text != ' ') {
            return INVALID(
                error, FIELD,
                "the equation goes wrong at \"%.40s\"; a term has letters and at most one "
                "ellipsis, as in \"...ij,...jk->...ik\"",
                *text);
        }
    }
    return STATUS_OK;
}

static Status spell_out(const Term *term, int rank, Indices *indices, Error *error) {
    int count = term->letters.count, hidden = rank - count;
    if (hidden < 0 || (hidden > 0 && term->ellipsis < 0))
        return INVALID(error, FIELD,
                       "a term of the equation has %d letters, but its input has %d axes", count,
                       rank);
    if (rank > SHAPE_MAX_RANK)
        return INVALID(error, FIELD, "the equation's output would have more than %d axes",
                       SHAPE_MAX_RANK);
    indices->count = 0;
    for (int i = 0; i <= count; i++) {
        for (int k = 0; i == term->ellipsis && k < hidden; k++)
            indices->list[indices->count++] = INDEX_LETTERS - hidden + k;
        if (i < count)
            indices->list[indices->count++] = term->letters.list[i];
    }
    return STATUS_OK;
}

/* Leaves *text at the next one. */
static Status read_term(const Equation *equation, const char **text, int rank, Indices *indices,
                        Error *error) {
    Term term;
    TRY(scan_term(equation, text, &term, error));
    *text += **text == ',';
    return spell_out(&term, rank, indices, error);
}

static int count_terms(const char *text) {
    int count = 1;
    for (; *text && !at_arrow(text); text++)
        count += *text == ',';
    return count;
}

static Status refuse_sizes(const Equation *equation, int index, int64_t first, int64_t second,
                           Error *error) {
    return INVALID(error, "inputs.Inputs",
                   "the equation's %s stands for axes of sizes %" PRId64 " and %" PRId64
                   ", which must be equal",
                   spell(equation, index).text, first, second);
}

static Status note_sizes(Equation *equation, const Indices *indices, const Shape *shape,
                         Error *error) {
    for (int axis = 0; axis < indices->count; axis++) {
        int index = indices->list[axis];
        int64_t size = shape->dims[axis], diagonal = shape->dims[indices_find(indices, index)];
        if (size != diagonal)
            return refuse_sizes(equation, index, diagonal, size, error);
        if (size == 1)
            continue;
        if (equation->sizes[index] != 1 && equation->sizes[index] != size)
            return refuse_sizes(equation, index, equation->sizes[index], size, error);
        equation->sizes[index] = size;
    }
    return STATUS_OK;
}

/* The ellipsis, and then the letters that appear once. */
static Status implicit_output(const Equation *equation, const int *uses, Term *term, Error *error) {
    *term = (Term){0};
    for (int index = INDEX_LETTERS; index < equation->index_count; index++) {
        if (uses[index] != 1)
            continue;
        if (term->letters.count == SHAPE_MAX_RANK)
            return INVALID(error, FIELD, "the equation's output would have more than %d axes",
                           SHAPE_MAX_RANK);
        term->letters.list[term->letters.count++] = index;
    }
    return STATUS_OK;
}

static Status explicit_output(const Equation *equation, const char *text, const int *uses,
                              Term *term, Error *error) {
    TRY(scan_term(equation, &text, term, error));
    if (*text)
        return INVALID(error, FIELD, "the equation must end after one output, but has \"%s\"",
                       text);
    for (int i = 0; i < term->letters.count; i++) {
        int index = term->letters.list[i];
        if (uses[index] == 0 || indices_find(&term->letters, index) != i)
            return INVALID(
                error, FIELD,
                "the %s in the equation's output must appear there once, and in an input",
                spell(equation, index).text);
    }
    return STATUS_OK;
}

static Status read_output(Equation *equation, const char *text, const int *uses, Error *error) {
    Term term;
    TRY(at_arrow(text) ? explicit_output(equation, text + 2, uses, &term, error)
                       : implicit_output(equation, uses, &term, error));
    int rank = term.letters.count;
    for (int index = 0; term.ellipsis >= 0 && index < INDEX_LETTERS; index++)
        rank += uses[index] > 0;
    return spell_out(&term, rank, &equation->output, error);
}

Status equation_read(const Node *node, Region *region, Equation *equation, Error *error) {
    const char *text = node_string(node, "equation");
    if (count_terms(text) != node->input_count)
        return INVALID(error, FIELD, "the equation has terms for %d inputs, but %d came",
                       count_terms(text), node->input_count);
    size_t length = strlen(text), most = INDEX_LETTERS + length + 1;
    if (length > MOST_BYTES_FOR_A_TERM * ((size_t)node->input_count + 1))
        return INVALID(error, FIELD, "the equation has %zu bytes, which is too long for %d inputs",
                       length, node->input_count);
    *equation = (Equation){.letters = REGION_NEW(region, uint32_t, most),
                           .sizes = REGION_NEW(region, int64_t, most),
                           .terms = REGION_NEW(region, Indices, node->input_count)};
    int *uses = REGION_NEW(region, int, most);
    if (!equation->letters || !equation->sizes || !equation->terms || !uses)
        return FAIL_NO_MEMORY(error);
    list_letters(text, equation);
    for (int index = 0; index < equation->index_count; index++)
        equation->sizes[index] = 1;

    for (int input = 0; input < node->input_count; input++) {
        const Shape *shape = &node->inputs[input]->shape;
        Indices *term = &equation->terms[input];
        TRY(read_term(equation, &text, shape->rank, term, error));
        TRY(note_sizes(equation, term, shape, error));
        for (int axis = 0; axis < term->count; axis++)
            uses[term->list[axis]]++;
    }
    return read_output(equation, text, uses, error);
}

Shape equation_shape(const Equation *equation, const Indices *indices) {
    Shape shape = {.rank = indices->count};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = equation->sizes[indices->list[axis]];
    return shape;
}
