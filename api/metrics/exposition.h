/* Prometheus's text format, version 0.0.4. */
#pragma once

#include "kernels/core/text.h"

#define EXPOSITION_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* The lines that come before a metric's samples. A name that ends in _total is a counter's. */
void exposition_describe(Text *text, const char *name, const char *help);
void exposition_describe_histogram(Text *text, const char *name, const char *help);

/* A whole metric that has no labels. */
void exposition_write(Text *text, const char *name, const char *help, double value);

/* A label's value, with its quotes. */
void exposition_quote(Text *text, const char *value);
