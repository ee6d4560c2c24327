/* What the kernel says of this process. */
#pragma once

#include "kernels/core/text.h"

/* A line like "VmRSS: 1024 kB" of its status, in bytes; 0 where the kernel lacks it. */
size_t process_memory(const char *label);

/* The process_ metrics that Prometheus's own clients give. */
void process_write_metrics(Text *text);
