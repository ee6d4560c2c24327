/* Einsum's equations, like "bij,bjk->bik" and "...ii". */
#include "kernels/ops/linalg/equation.h"

#include <inttypes.h>
#include <string.h>

#define FIELD "attributes.equation"

static const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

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

/* Stops at a comma, an arrow or the end. */
static Status scan_term(const char **text, Term *term, Error *error) {
    *term = (Term){.ellipsis = -1};
    for (; **text && **text != ',' && !at_arrow(*text); ++*text) {
        const char *letter = strchr(letters, **text);
        if (letter && term->letters.count == SHAPE_MAX_RANK)
            return INVALID(error, FIELD, "a term of the equation has more than %d letters",
                           SHAPE_MAX_RANK);
        if (letter) {
            term->letters.list[term->letters.count++] = INDEX_LETTERS + (int)(letter - letters);
        } else if (term->ellipsis < 0 && strncmp(*text, "...", 3) == 0) {
            term->ellipsis = term->letters.count;
            *text += 2;
        } else if (**text != ' ') {
            return INVALID(error, FIELD,
                           "the equation goes wrong at \"%s\"; a term has letters and at most one "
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

Status equation_next_term(const char **text, int rank, Indices *indices, Error *error) {
    Term term;
    TRY(scan_term(text, &term, error));
    *text += **text == ',';
    return spell_out(&term, rank, indices, error);
}

static int count_terms(const char *text) {
    int count = 1;
    for (; *text && !at_arrow(text); text++)
        count += *text == ',';
    return count;
}

static Status refuse_sizes(int index, int64_t first, int64_t second, Error *error) {
    bool is_letter = index >= INDEX_LETTERS;
    return INVALID(error, "inputs.Inputs",
                   "the equation's %.*s stands for axes of sizes %" PRId64 " and %" PRId64
                   ", which must be equal",
                   is_letter ? 1 : 3, is_letter ? &letters[index - INDEX_LETTERS] : "...", first,
                   second);
}

static Status note_sizes(Equation *equation, const Indices *indices, const Shape *shape, int input,
                         Error *error) {
    for (int axis = 0; axis < indices->count; axis++) {
        int index = indices->list[axis];
        int64_t size = shape->dims[axis], diagonal = shape->dims[indices_find(indices, index)];
        if (size != diagonal)
            return refuse_sizes(index, diagonal, size, error);
        if (size == 1)
            continue;
        if (equation->sizes[index] != 1 && equation->sizes[index] != size)
            return refuse_sizes(index, equation->sizes[index], size, error);
        equation->sizes[index] = size;
        equation->last_input[index] = input;
    }
    return STATUS_OK;
}

/* The ellipsis, and then the letters that appear once. */
static Status implicit_output(const int *uses, Term *term, Error *error) {
    *term = (Term){0};
    for (int index = INDEX_LETTERS; index < INDEX_COUNT; index++) {
        if (uses[index] != 1)
            continue;
        if (term->letters.count == SHAPE_MAX_RANK)
            return INVALID(error, FIELD, "the equation's output would have more than %d axes",
                           SHAPE_MAX_RANK);
        term->letters.list[term->letters.count++] = index;
    }
    return STATUS_OK;
}

static Status explicit_output(const char *text, const int *uses, Term *term, Error *error) {
    TRY(scan_term(&text, term, error));
    if (*text)
        return INVALID(error, FIELD, "the equation must end after one output, but has \"%s\"",
                       text);
    for (int i = 0; i < term->letters.count; i++) {
        int index = term->letters.list[i];
        if (uses[index] == 0 || indices_find(&term->letters, index) != i)
            return INVALID(
                error, FIELD,
                "the %c in the equation's output must appear there once, and in an input",
                letters[index - INDEX_LETTERS]);
    }
    return STATUS_OK;
}

static Status read_output(const char *text, const int *uses, Indices *output, Error *error) {
    Term term;
    TRY(at_arrow(text) ? explicit_output(text + 2, uses, &term, error)
                       : implicit_output(uses, &term, error));
    int rank = term.letters.count;
    for (int index = 0; term.ellipsis >= 0 && index < INDEX_LETTERS; index++)
        rank += uses[index] > 0;
    return spell_out(&term, rank, output, error);
}

Status equation_read(const Node *node, Equation *equation, Error *error) {
    const char *text = node_string(node, "equation");
    if (count_terms(text) != node->input_count)
        return INVALID(error, FIELD, "the equation has terms for %d inputs, but %d came",
                       count_terms(text), node->input_count);
    *equation = (Equation){0};
    for (int index = 0; index < INDEX_COUNT; index++)
        equation->sizes[index] = 1;

    int uses[INDEX_COUNT] = {0};
    for (int input = 0; input < node->input_count; input++) {
        const Shape *shape = &node->inputs[input]->shape;
        Indices indices;
        TRY(equation_next_term(&text, shape->rank, &indices, error));
        TRY(note_sizes(equation, &indices, shape, input, error));
        for (int axis = 0; axis < indices.count; axis++)
            uses[indices.list[axis]]++;
    }
    return read_output(text, uses, &equation->output, error);
}
