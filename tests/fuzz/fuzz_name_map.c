#include <glib.h>

#include "ib/base/shared.h"
#include "ib/name_map.h"
#include "ib/types.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool is_clean(const char *text)
{
	return g_utf8_validate(text, -1, NULL) && !strpbrk(text, "\033\n");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autofree char *text = g_strndup((const char *)data, size);
	struct name_map *map = name_map_parse(text);
	const char *name = name_map_find(map, 1);

	g_assert(!name || (is_clean(name) && strlen(name) <= DESCRIPTION_SIZE));
	for (unsigned i = 0; name_map_warning(map, i); i++)
		g_assert(is_clean(name_map_warning(map, i)->text));
	shared_release(map);
	return 0;
}
