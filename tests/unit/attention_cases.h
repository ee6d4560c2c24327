/* Attention problems on seeded data, checked against the plain formula in FP64. */
#pragma once

#include "tests/unit/run_graph.h"

typedef struct AttentionCase {
    DType dtype;
    int64_t batch, heads, key_heads, queries, keys, head_size, value_size;
    bool causal;
    bool packed;  /* Q, K and V have three axes */
    int64_t past; /* how many of the keys come from past_key */
    double scale; /* 0 stands for one over the root of the head size */
    double softcap;
    DType mask; /* DTYPE_NONE for none. Some of its rows hide every key */
    int64_t mask_items, mask_heads, mask_rows, mask_columns;
    bool counted; /* gives nonpad_kv_seqlen */
    bool backward;
    bool deterministic;
    Precision precision;
    const char *algorithm;
} AttentionCase;

/* With lengths up to `longest` and heads of up to `widest`. It is forward only. */
AttentionCase attention_case_draw(uint64_t *seed, int64_t longest, int64_t widest);

/* Runs the case. A failure fails the test, and leaves `run` empty. The caller destroys it. */
void attention_case_run(const AttentionCase *c, Device *device, TestRun *run);

/* The same, and compares every output with the formula. */
void attention_case_check(const AttentionCase *c, Device *device, TestRun *run);
