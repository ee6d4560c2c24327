#include "kernels/ops/linalg/contract/network.h"

bool network_create(Region *region, int operands, int indices, int axes, Network *network) {
    *network = (Network){
        .operand_count = -1, /* the result is no operand */
        .sizes = REGION_NEW(region, int64_t, indices),
        .parts = REGION_NEW(region, int64_t, indices),
        .views = REGION_NEW(region, View, operands + 1),
        .axes = REGION_NEW(region, Axis, axes),
        .pairs = REGION_NEW(region, Pair, operands),
    };
    return network->sizes && network->parts && network->views && network->axes && network->pairs;
}

int network_add_index(Network *network, int64_t size) {
    network->sizes[network->index_count] = size;
    network->parts[network->index_count] = 1;
    return network->index_count++;
}

void network_add_view(Network *network, int port, int64_t offset) {
    network->views[++network->operand_count] = (View){offset, port, network->axis_count};
}

void network_add_axis(Network *network, int index, int64_t stride) {
    View *view = &network->views[network->operand_count];
    for (int i = view->first_axis; i < network->axis_count; i++) {
        if (network->axes[i].index == index) {
            network->axes[i].stride += stride;
            return;
        }
    }
    network->axes[network->axis_count++] = (Axis){index, stride};
    view->axis_count++;
}

double network_slices(const Network *network) {
    double slices = 1;
    for (int index = 0; index < network->index_count; index++)
        slices *= (double)network->parts[index];
    return slices;
}

void network_pack(const Network *network, Text *bytes) {
    size_t operands = (size_t)network->operand_count, indices = (size_t)network->index_count;
    const int64_t counts[] = {network->operand_count, network->index_count, network->axis_count};
    text_append(bytes, counts, sizeof counts);
    text_append(bytes, network->sizes, indices * sizeof(int64_t));
    text_append(bytes, network->parts, indices * sizeof(int64_t));
    text_append(bytes, network->views, (operands + 1) * sizeof(View));
    text_append(bytes, network->axes, (size_t)network->axis_count * sizeof(Axis));
    text_append(bytes, network->pairs, (operands - 1) * sizeof(Pair));
}

static void *take(const char **bytes, int count, size_t size) {
    const char *taken = *bytes;
    *bytes += (size_t)count * size;
    return (void *)taken;
}

Network network_unpack(const char **bytes) {
    const int64_t *counts = take(bytes, 3, sizeof *counts);
    Network network = {(int)counts[0], (int)counts[1], (int)counts[2]};
    network.sizes = take(bytes, network.index_count, sizeof(int64_t));
    network.parts = take(bytes, network.index_count, sizeof(int64_t));
    network.views = take(bytes, network.operand_count + 1, sizeof(View));
    network.axes = take(bytes, network.axis_count, sizeof(Axis));
    network.pairs = take(bytes, network.operand_count - 1, sizeof(Pair));
    return network;
}
