/* The registry of ops, and finding one by the name that a user typed. */
#include "kernels/core/op.h"

#include <assert.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/core/graph.h"
#include "kernels/core/names.h"
#include "kernels/core/util.h"

/* The linker defines these round the section that OP_REGISTER fills. */
extern const Op *const __start_tensorpost_ops[] __attribute__((weak));
extern const Op *const __stop_tensorpost_ops[] __attribute__((weak));

enum { MOST_OPS = 1024, MOST_SPELLINGS = 4096, SPELLING_BYTES = 48 };

/* A name or an alias, in lower case and without underscores. */
typedef struct Spelling {
    char text[SPELLING_BYTES];
    const Op *op;
} Spelling;

static const Op *ops[MOST_OPS];
static int ops_count;
static Spelling spellings[MOST_SPELLINGS];
static int spelling_count;

/* Also shortens "normalization" to "norm". False for a name too long to be an op's. */
static bool spell(const char *name, size_t length, Spelling *spelling) {
    size_t used = 0;
    for (size_t i = 0; i < length; i++) {
        if (used == SPELLING_BYTES - 1)
            return false;
        bool capital = name[i] >= 'A' && name[i] <= 'Z';
        if (name[i] != '_')
            spelling->text[used++] = (char)(capital ? name[i] - 'A' + 'a' : name[i]);
    }
    spelling->text[used] = '\0';
    char *word = strstr(spelling->text, "normalization");
    if (word) {
        const char *rest = word + strlen("normalization");
        memmove(word + strlen("norm"), rest, strlen(rest) + 1);
    }
    return true;
}

static void add_spellings(const Op *op, const char *words) {
    for (const char *word = words; word && *word; word += strspn(word, " ")) {
        assert(spelling_count < MOST_SPELLINGS);
        size_t length = strcspn(word, " ");
        spellings[spelling_count].op = op;
        spelling_count += spell(word, length, &spellings[spelling_count]);
        word += length;
    }
}

static int compare_ops(const void *a, const void *b) {
    return strcmp((*(const Op *const *)a)->name, (*(const Op *const *)b)->name);
}

static int compare_spellings(const void *a, const void *b) {
    return strcmp(((const Spelling *)a)->text, ((const Spelling *)b)->text);
}

static void index_ops(void) {
    for (const Op *const *op = __start_tensorpost_ops; op != __stop_tensorpost_ops; op++) {
        assert(ops_count < MOST_OPS);
        ops[ops_count++] = *op;
        if ((*op)->flags & OP_INTERNAL)
            continue;
        add_spellings(*op, (*op)->name);
        add_spellings(*op, (*op)->aliases);
    }
    qsort(ops, (size_t)ops_count, sizeof ops[0], compare_ops);
    qsort(spellings, (size_t)spelling_count, sizeof spellings[0], compare_spellings);
}

int op_count(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, index_ops);
    return ops_count;
}

const Op *op_at(int index) {
    return index < op_count() ? ops[index] : NULL;
}

const Op *op_named(const char *name) {
    const Op *wanted = &(Op){.name = name};
    const Op **found = bsearch(&wanted, ops, (size_t)op_count(), sizeof ops[0], compare_ops);
    return found ? *found : NULL;
}

static Status refuse_name(const char *typed, const char *spelt, Error *error) {
    NameSearch search = {.typed = spelt};
    const char *nearest = "";
    for (int i = 0; i < spelling_count; i++) {
        names_offer(&search, spellings[i].text);
        if (search.nearest == spellings[i].text)
            nearest = spellings[i].op->name;
    }
    return FAIL(error, STATUS_NOT_FOUND,
                "there is no op \"%.100s\"; the nearest is %s, and GET /v1/ops lists them all",
                typed, nearest);
}

Status op_find(const char *typed, const Op **op, int *spatial_rank, Error *error) {
    op_count();
    Spelling wanted;
    if (!spell(typed, strlen(typed), &wanted))
        return refuse_name(typed, typed, error);
    const Spelling *found =
        bsearch(&wanted, spellings, (size_t)spelling_count, sizeof wanted, compare_spellings);
    if (!found)
        return refuse_name(typed, wanted.text, error);
    size_t length = strlen(found->text);
    const char *ending = found->text + (length > 2 ? length - 2 : 0);
    bool names_rank = ending[0] >= '1' && ending[0] <= '3' && ending[1] == 'd';
    *op = found->op;
    *spatial_rank = names_rank ? ending[0] - '0' : 0;
    return STATUS_OK;
}

int op_port_count(const Port *ports) {
    int count = 0;
    while (ports && ports[count].name)
        count++;
    return count;
}

int op_attribute_count(const Op *op) {
    int count = 0;
    while (op->attributes && op->attributes[count].name)
        count++;
    return count;
}

int op_attribute_index(const Op *op, const char *name) {
    for (int i = 0; op->attributes && op->attributes[i].name; i++)
        if (strcmp(op->attributes[i].name, name) == 0)
            return i;
    return -1;
}

int op_input_index(const Op *op, const char *name) {
    for (int i = 0; op->inputs[i].name; i++)
        if (strcmp(op->inputs[i].name, name) == 0)
            return i;
    return -1;
}

const Port *op_port_at(const Port *ports, int position) {
    int count = op_port_count(ports);
    if (position < count)
        return &ports[position];
    return count > 0 && ports[count - 1].flags & PORT_VARIADIC ? &ports[count - 1] : NULL;
}

DType op_port_type(const Port *port, DType dtype) {
    if (!(port->flags & PORT_SUMS))
        return dtype;
    if (dtype_in(dtype, TYPES_FP8))
        return DTYPE_BF16;
    return dtype == DTYPE_INT8 ? DTYPE_INT32 : dtype;
}

const char *op_algorithm(const Op *op, const char *name) {
    for (const char *const *own = op->algorithms; name && own && *own; own++)
        if (names_match(*own, name))
            return *own;
    return NULL;
}

Status op_infer_same(const Node *node, ValueType *outputs, Error *error) {
    (void)error;
    for (int i = 0; i < node->output_count; i++)
        outputs[i].shape = node->inputs[0]->shape;
    return STATUS_OK;
}
