/* Bodies as editors and shells save them: with a byte-order mark, or in UTF-16. */
#pragma once

#include "api/json/syntax.h"
#include "kernels/core/text.h"

/* Makes `text` plain UTF-8. It then points into `converted`, if it had to be rewritten. */
Status encoding_to_utf8(Span *text, Text *converted, Error *error);
