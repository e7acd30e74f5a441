/* A module's upper page, and then what it gives for each of its live values. */
#include <glib.h>

#include "ib/module.h"
#include "sm/view/csv.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	uint8_t memory[MODULE_PAGE_SIZE + MODULE_SPAN_MAX] = { 0 };
	g_autoptr(GString) text = g_string_new(NULL);
	struct csv *csv = csv_new(text);
	struct module_span span;

	memcpy(memory, data, MIN(size, sizeof(memory)));

	struct module module = module_identify(memory);

	for (unsigned index = 0; (span = module_monitors(memory, index)).length; index++) {
		g_autofree uint8_t *exact = g_memdup2(memory + MODULE_PAGE_SIZE, span.length);

		module_take_monitors(&module, memory, index, exact);
	}
	csv_text(csv, module.serial);
	csv_free(csv);
	g_assert(g_utf8_validate(text->str, -1, NULL) &&
		 (!text->len || !strchr("=+-@", text->str[1])));
	return 0;
}
