/* The release that this source is. */
#pragma once

#define TENSORPOST_VERSION "0.1.0"
