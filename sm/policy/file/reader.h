/* reader: fills a struct from a document, as the schema says, and reports every fault on the way.
 */
#pragma once

#include "sm/policy/file/document.h"
#include "sm/policy/file/schema.h"

struct reader {
	struct arena *arena; /* for the strings and lists that it makes */
	struct faults *faults;
	bool secret; /* no message may quote the file */
};

void reader_set_defaults(const struct section *section, void *base, struct arena *arena);
/* `base` holds the defaults already. */
void reader_read(const struct reader *reader, const struct section *section,
		 const struct item *root, void *base);
