/* What people, their shells and their programs write where JSON is wanted. */
#pragma once

#include "api/json/syntax.h"

/* What to say of an unexpected word, which is empty where a sign stands; NULL for no known slip. */
const char *slips_explain(Span text, Span word);

/* What to add after saying that the word is unexpected; "" for nothing. */
const char *slips_advise(Span text, Span word);
