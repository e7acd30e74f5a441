#include <errno.h>
#include <glib.h>
#include <inttypes.h>

#include "ib/names.h"
#include "ib/topology/dumps.h"
#include "ib/topology/stream.h"

struct reader {
	struct stream stream;
	const struct fabric *fabric;
	struct routes *routes;
	uint8_t *table; /* NULL outside a unicast table */
	bool begun;
};

static bool scan_to_word(struct scan *scan, const char *word)
{
	const char *found = strcasestr(scan->at, word);

	scan->at = found ? found + strlen(word) : scan->at;
	return found;
}

/* `lid` is the switch's as the dump gives it, or 0. */
static int begin_table(struct reader *reader, uint64_t guid, uint32_t lid)
{
	const struct fabric *fabric = reader->fabric;
	port_id port = fabric_find_port(fabric, guid);
	node_id node = port != NO_PORT ? fabric->ports[port].node : fabric_find_node(fabric, guid);

	if (node == NO_NODE || !node_is_switch(&fabric->nodes[node]))
		return stream_error(&reader->stream,
				    "the topology has no switch 0x%016" PRIx64
				    "; save both files from the same fabric, at the same time",
				    guid);
	if (lid && lid != port_of(fabric, node, 0)->lid)
		return stream_error(&reader->stream,
				    "%s has LID %u here, but %u in the topology; save both files "
				    "at the same time",
				    node_name(fabric, node).text, lid,
				    port_of(fabric, node, 0)->lid);
	reader->table = routes_edit(reader->routes, node);
	reader->begun = true;
	return 0;
}

static int read_heading(struct reader *reader)
{
	struct scan *scan = &reader->stream.scan;
	uint32_t lid = 0;
	uint64_t guid;

	if (scan_word(scan, "multicast")) {
		reader->table = NULL;
		reader->begun = true;
	} else if (scan_to_word(scan, "unicast") && scan_word(scan, "lids")) {
		if (scan_to_word(scan, "switch") && scan_word(scan, "lid"))
			scan_number(scan, &lid);
		if (!scan_to_word(scan, "guid") || !scan_hex(scan, &guid))
			return stream_error(&reader->stream,
					    "this heading names no switch's GUID; if the line was "
					    "wrapped or cut, mend it");
		return begin_table(reader, guid, lid);
	} else if (scan_to_word(scan, "ucast_routes:") && scan_word(scan, "switch") &&
		   scan_hex(scan, &guid)) {
		return begin_table(reader, guid, 0);
	}
	return 0;
}

static int read_entry(struct reader *reader)
{
	struct scan *scan = &reader->stream.scan;
	uint32_t port = NO_ROUTE;
	uint64_t lid = 0;

	if (!reader->begun)
		return stream_error(&reader->stream,
				    "an entry comes before any switch's heading; if the top of the "
				    "file is missing, save it again");
	if (!reader->table)
		return 0;
	bool readable = scan_hex(scan, &lid);

	scan_char(scan, ':');
	if (!readable || !(scan_number(scan, &port) || scan_word(scan, "unreachable")) ||
	    port > NO_ROUTE || g_ascii_isalpha(*scan->at))
		return stream_error(&reader->stream, "this entry is unreadable; one is a LID in "
						     "hex and a port up to 255, as in: 0x0012 003");
	if (lid > reader->routes->top)
		return 0;
	if (reader->table[lid] != NO_ROUTE && reader->table[lid] != port)
		return stream_error(&reader->stream,
				    "this switch has another entry for LID %" PRIu64
				    " above; if the file holds two dumps, keep one",
				    lid);
	reader->table[lid] = port;
	return 0;
}

static int read_line(void *context)
{
	struct reader *reader = context;
	struct scan ahead = reader->stream.scan;

	return scan_word(&ahead, "0x") ? read_entry(reader) : read_heading(reader);
}

int dumps_read_tables(FILE *in, const char *name, const struct fabric *fabric,
		      struct routes **routes, struct error *err)
{
	struct reader reader = { .stream = { .name = name, .err = err },
				 .fabric = fabric,
				 .routes = routes_new(fabric->node_count, fabric_top_lid(fabric)) };
	int result = stream_read(&reader.stream, in, read_line, &reader);
	bool any = !fabric_size(fabric).switches;

	for (node_id node = 0; node < fabric->node_count; node++)
		any |= reader.routes->lft[node] != NULL;
	if (!result && !any)
		result = error_set(err, -EINVAL,
				   "%s: it holds no unicast table; give the output of dump_fts or "
				   "ibroute, or OpenSM's opensm-lfts.dump or opensm.fdbs",
				   name);
	if (result)
		shared_release(reader.routes);
	else
		*routes = reader.routes;
	return result;
}

/* There may be a hundred million of these, so printf() is too slow. */
static char *put_entry(char *at, lid_t lid, unsigned port)
{
	static const char hex[] = "0123456789abcdef";
	const char line[] = {
		'0',	       'x', hex[lid >> 12 & 15], hex[lid >> 8 & 15],  hex[lid >> 4 & 15],
		hex[lid & 15], ' ', hex[port / 100],	 hex[port / 10 % 10], hex[port % 10],
		' ',	       '\n'
	};

	return mempcpy(at, line, sizeof(line));
}

void dumps_write_tables(const struct fabric *fabric, const struct routes *routes, FILE *out)
{
	g_autofree char *lines = g_malloc_n(routes->top + 1, sizeof("0x0000 000 \n"));

	for (node_id id = 0; id < fabric->node_count; id++) {
		const struct node *node = &fabric->nodes[id];
		unsigned count = 0;
		char *at = lines;

		if (!node_is_switch(node) || node->absent)
			continue;
		for (lid_t lid = 1; lid <= routes->top; lid++)
			if (routes_port(routes, id, lid) != NO_ROUTE) {
				at = put_entry(at, lid, routes_port(routes, id, lid));
				count++;
			}
		fprintf(out,
			"Unicast lids [0x0-0x%x] of switch Lid %u guid 0x%016" PRIx64 " (%s):\n"
			"  Lid  Out   Destination\n       Port     Info \n",
			routes->top, port_of(fabric, id, 0)->lid, node->guid, node->description);
		fwrite(lines, 1, at - lines, out);
		fprintf(out, "%u valid lids dumped \n", count);
	}
}
