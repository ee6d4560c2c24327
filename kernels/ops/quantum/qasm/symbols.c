/* Names in nested scopes: a stack of symbols, chained into buckets with the newest first. */
#include <string.h>
#include <xxhash.h>

#include "kernels/ops/quantum/qasm/reader.h"

static int *bucket_of(const Reader *reader, const Lexeme *name) {
    uint64_t hash = XXH3_64bits_withSeed(name->text, (size_t)name->length, reader->hash_seed);
    return &reader->buckets[hash % reader->bucket_count];
}

const Symbol *qasm_find(const Reader *reader, const Lexeme *name, bool gate) {
    for (int link = *bucket_of(reader, name); link;) {
        const Symbol *symbol = &reader->symbols.items[link - 1];
        if ((symbol->kind == SYMBOL_GATE) == gate && symbol->name.length == name->length &&
            memcmp(symbol->name.text, name->text, (size_t)name->length) == 0)
            return symbol;
        link = symbol->next;
    }
    return NULL;
}

Status qasm_declare(Reader *reader, Symbol symbol) {
    const Symbol *earlier = qasm_find(reader, &symbol.name, symbol.kind == SYMBOL_GATE);
    if (earlier && earlier - reader->symbols.items >= reader->scope)
        return QASM_INVALID(reader, &symbol.name, "\"%.*s\" is already declared, on line %d",
                            QUOTED(&symbol.name), earlier->name.line);
    int *bucket = bucket_of(reader, &symbol.name);
    symbol.next = *bucket;
    PUSH(reader, symbols, symbol);
    *bucket = reader->symbols.count;
    return STATUS_OK;
}

int qasm_open_scope(Reader *reader) {
    int outer = reader->scope;
    reader->scope = reader->symbols.count;
    return outer;
}

void qasm_close_scope(Reader *reader, int outer) {
    while (reader->symbols.count > reader->scope) {
        const Symbol *symbol = &reader->symbols.items[--reader->symbols.count];
        *bucket_of(reader, &symbol->name) = symbol->next;
    }
    reader->scope = outer;
}
