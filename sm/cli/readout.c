#include "sm/cli/readout.h"

#include <glib.h>

struct name readout_amount(double amount)
{
	static const char *const prefixes[] = { "", "k", "M", "G", "T", "P", "E" };
	struct name name;
	unsigned power = 0;

	for (; amount >= 999.5 && power + 1 < G_N_ELEMENTS(prefixes); power++)
		amount /= 1000;
	g_snprintf(name.text, sizeof(name.text), power ? "%.3g%s" : "%.0f%s", amount,
		   prefixes[power]);
	return name;
}

char *readout_list(const json_t *list)
{
	GString *text = g_string_new(NULL);
	const char *key;
	json_t *value;
	size_t index;

	json_array_foreach(list, index, value)
		g_string_append_printf(text, "%s%s", index ? ", " : "", json_string_value(value));
	json_object_foreach((json_t *)list, key, value)
		g_string_append_printf(text, "%s%s %" JSON_INTEGER_FORMAT, text->len ? ", " : "",
				       key, json_integer_value(value));
	return g_string_free(text, FALSE);
}
