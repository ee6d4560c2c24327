/* What the reply to a CSV upload says of the table. */
#pragma once

#include "api/formats/csv.h"
#include "kernels/core/text.h"

/* Writes a JSON object. */
void table_reply_write(Text *text, const CsvTable *table);
