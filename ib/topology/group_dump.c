#include "ib/topology/group_dump.h"

#include <glib.h>

static char *append_number(char *end, unsigned number)
{
	char digits[8], *first = digits + sizeof(digits);

	do
		*--first = (char)('0' + number % 10);
	while (number /= 10);
	*end++ = ' ';
	return mempcpy(end, first, digits + sizeof(digits) - first);
}

void group_dump_write(const struct fabric *fabric, const struct routes *routes, FILE *out)
{
	char line[32 + 4 * NO_ROUTE];

	for (node_id node = 0; node < fabric->node_count; node++) {
		if (!routes_group_table(routes, node))
			continue;
		char *start = line + sprintf(line, "0x%016" G_GINT64_MODIFIER "x",
					     fabric->nodes[node].guid);

		for (lid_t lid = 1; lid <= routes->top; lid++) {
			if (!routes_group_of(routes, node, lid))
				continue;
			struct port_set exits = routes_exits(routes, node, lid);
			uint8_t fixed = routes_port(routes, node, lid);
			char *end = append_number(append_number(start, lid), fixed);

			for_each_port_in(&exits, port)
				if (port != fixed)
					end = append_number(end, port);
			*end++ = '\n';
			fwrite(line, 1, end - line, out);
		}
	}
}
