/* The origins of a node that does the work of several. */
#pragma once

#include "kernels/core/builder.h"

/* Gives `merged` the origins of all the members, in order, each once. */
void origins_unite(Builder *builder, Node *merged, const Node *const *members, int member_count);
