#include <glib.h>

#include "ib/base/shared.h"
#include "ib/name_map.h"
#include "ib/types.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autofree char *text = g_strndup((const char *)data, size);
	struct error err;
	struct name_map *map = name_map_parse(text, "names", &err);
	const char *said = map ? name_map_find(map, 1) : err.text;

	g_assert(!said || (g_utf8_validate(said, -1, NULL) && !strpbrk(said, "\033\n")));
	g_assert(!map || !said || strlen(said) <= DESCRIPTION_SIZE);
	shared_release(map);
	return 0;
}
