/* The `forest` tensor, version 1, which docs/forests.md describes for users. After the header come
 * the nodes, the votes, the trees' starts and the labels, each a multiple of 8 bytes long. */
#pragma once

#include "kernels/core/draws.h"
#include "kernels/ops/index/rows_layout.h"

#define FOREST_INLINE static inline BOTH_BACK_ENDS
#define FOREST_MAGIC "TPFOREST"
#define FOREST_LEAF UINT32_MAX
#define FOREST_MISSING_LEFT (1U << 31)
#define FOREST_SOUND UINT64_MAX

enum {
    FOREST_VERSION = 1,
    FOREST_MOST_FEATURES = 1 << 24,
    FOREST_MOST_CLASSES = 1 << 16,
    FOREST_MOST_TREES = 100000,
    FOREST_MOST_DEPTH = 1000000,
};

typedef struct ForestHeader {
    char magic[8];
    uint32_t version;
    uint32_t dtype; /* of the labels, or of a regression's predictions */
    uint64_t checksum;
    uint32_t features;
    uint32_t classes; /* 0 for regression */
    uint32_t trees;
    uint32_t depth; /* no path has more splits */
    uint32_t nodes, votes;
    uint64_t label_bytes; /* without their padding */
    uint64_t unused;
} ForestHeader;

typedef struct VoteRange {
    uint32_t first, count; /* within the tree's votes */
} VoteRange;

/* Nodes lie in depth-first order, so a split's left child follows it. */
typedef struct __attribute__((aligned(16))) ForestNode {
    union {
        double number; /* a split's threshold, or a regression leaf's value */
        VoteRange votes;
    };
    uint32_t feature; /* perhaps with FOREST_MISSING_LEFT; or FOREST_LEAF */
    uint32_t link;    /* a split's distance to its right child; the sum of a leaf's votes */
} ForestNode;

typedef struct Vote {
    uint32_t label, weight;
} Vote;

typedef struct TreeStart {
    uint32_t node, vote;
} TreeStart;

/* A forest in a device's memory, whose header has been found to fit its size. */
typedef struct Forest {
    ForestHeader header;
    const uint64_t *words; /* all of it */
    uint64_t word_count;
    const ForestNode *nodes;
    const Vote *votes;
    const TreeStart *starts; /* one for each tree, and one for the end */
    const void *labels;
} Forest;

typedef struct Inspection {
    uint64_t checksum;
    uint64_t first_flaw; /* an item that forest_item_is_sound refuses, or FOREST_SOUND */
} Inspection;

/* The key whose sequence is that of `key` without its first `count` numbers. */
FOREST_INLINE uint64_t forest_skip(uint64_t key, uint64_t count) {
    return key + count * 0x9e3779b97f4a7c15U;
}

/* Number `counter` of the SplitMix64 sequence that starts at `key`. */
FOREST_INLINE uint64_t forest_hash(uint64_t key, uint64_t counter) {
    return draw_mix(forest_skip(key, counter));
}

/* The checksum is the sum of these, which any number of threads can add up in any order. */
FOREST_INLINE uint64_t forest_checksum_term(const Forest *forest, uint64_t word) {
    bool is_checksum = word == offsetof(ForestHeader, checksum) / sizeof(uint64_t);
    return forest_hash(is_checksum ? 0 : forest->words[word], word);
}

FOREST_INLINE bool forest_tree_is_sound(const Forest *forest, uint32_t tree) {
    TreeStart start = forest->starts[tree], end = forest->starts[tree + 1];
    if (tree == 0 && (start.node != 0 || start.vote != 0))
        return false;
    if (tree + 1 == forest->header.trees &&
        (end.node != forest->header.nodes || end.vote != forest->header.votes))
        return false;
    return start.node < end.node && start.vote <= end.vote;
}

/* The answer counts only if the trees are sound, but reading is safe in any case. */
FOREST_INLINE bool forest_node_is_sound(const Forest *forest, uint32_t index) {
    uint32_t tree = 0;
    for (uint32_t beyond = forest->header.trees; beyond - tree > 1;) {
        uint32_t middle = (tree + beyond) / 2;
        if (forest->starts[middle].node <= index)
            tree = middle;
        else
            beyond = middle;
    }
    TreeStart start = forest->starts[tree], end = forest->starts[tree + 1];
    ForestNode node = forest->nodes[index];
    if (node.feature != FOREST_LEAF)
        return (node.feature & ~FOREST_MISSING_LEFT) < forest->header.features && node.link >= 2 &&
               node.link < end.node - index;
    if (forest->header.classes == 0)
        return true;
    return node.link > 0 && node.votes.count > 0 && node.votes.count <= forest->header.classes &&
           (uint64_t)node.votes.first + node.votes.count <= end.vote - start.vote;
}

/* The items to check are the trees, then the nodes, then the votes. */
FOREST_INLINE uint64_t forest_item_count(const ForestHeader *header) {
    return (uint64_t)header->trees + header->nodes + header->votes;
}

/* When all items are sound, every step of a walk goes forward and stays within its tree. */
FOREST_INLINE bool forest_item_is_sound(const Forest *forest, uint64_t item) {
    if (item < forest->header.trees)
        return forest_tree_is_sound(forest, (uint32_t)item);
    item -= forest->header.trees;
    if (item < forest->header.nodes)
        return forest_node_is_sound(forest, (uint32_t)item);
    return forest->votes[item - forest->header.nodes].label < forest->header.classes;
}

/* Copies an element of 1, 2, 4 or 8 bytes. */
FOREST_INLINE void forest_copy_element(int size, void *target, int64_t to, const void *source,
                                       int64_t from) {
    if (size == 1)
        ((uint8_t *)target)[to] = ((const uint8_t *)source)[from];
    else if (size == 2)
        ((uint16_t *)target)[to] = ((const uint16_t *)source)[from];
    else if (size == 4)
        ((uint32_t *)target)[to] = ((const uint32_t *)source)[from];
    else
        ((uint64_t *)target)[to] = ((const uint64_t *)source)[from];
}
