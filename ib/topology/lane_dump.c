#include <glib.h>
#include <inttypes.h>

#include "ib/topology/dumps.h"
#include "ib/topology/stream.h"

enum { SLS = 16, MAP_SIZE = SLS / 2 };

struct map {
	bool given;
	uint8_t bytes[MAP_SIZE];
};

struct lane_dump {
	const struct fabric *fabric;
	lid_t top;
	port_id *owners;
	/* By sending port, with one more for any sender; then a set of SLs by LID. Or NULL. */
	uint16_t **levels;
	struct map *
		*maps; /* by the port that packets leave by, and then by the number of the input */
};

struct reader {
	struct stream stream;
	struct lane_dump *dump;
};

struct lane_dump *lane_dump_new(const struct fabric *fabric)
{
	struct lane_dump *dump = g_new0(struct lane_dump, 1);

	dump->fabric = fabric;
	dump->top = fabric_top_lid(fabric);
	dump->owners = fabric_lid_owners(fabric, dump->top);
	dump->levels = g_new0(uint16_t *, fabric->port_count + 1);
	dump->maps = g_new0(struct map *, fabric->port_count + 1);
	return dump;
}

void lane_dump_free(struct lane_dump *dump)
{
	for (port_id id = 0; id <= dump->fabric->port_count; id++) {
		g_free(dump->levels[id]);
		g_free(dump->maps[id]);
	}
	g_free(dump->levels);
	g_free(dump->maps);
	g_free(dump->owners);
	g_free(dump);
}

static void add_level(struct lane_dump *dump, port_id from, lid_t to, unsigned sl)
{
	if (!dump->levels[from])
		dump->levels[from] = g_new0(uint16_t, dump->top + 1);
	if (to <= dump->top)
		dump->levels[from][to] |= 1 << sl;
}

bool lane_dump_add_level(struct lane_dump *dump, lid_t from, lid_t to, unsigned sl)
{
	if (from && (from > dump->top || dump->owners[from] == NO_PORT))
		return false;
	add_level(dump, from ? dump->owners[from] : dump->fabric->port_count, to, sl);
	return true;
}

void lane_dump_add_map(struct lane_dump *dump, node_id node, unsigned in, unsigned out,
		       const uint8_t *map)
{
	struct map **maps = &dump->maps[port_id_of(dump->fabric, node, out)];

	if (!*maps)
		*maps = g_new0(struct map, dump->fabric->nodes[node].port_count + 1);
	(*maps)[in].given = true;
	memcpy((*maps)[in].bytes, map, MAP_SIZE);
}

/* ibdiagnet names the sender by its node's GUID. */
static bool add_by_guid(struct lane_dump *dump, uint64_t guid, lid_t to, unsigned sl)
{
	const struct fabric *fabric = dump->fabric;
	node_id node = fabric_find_node(fabric, guid);
	port_id port = fabric_find_port(fabric, guid);

	for (unsigned number = 0; node != NO_NODE && number <= fabric->nodes[node].port_count;
	     number++)
		if (port_is_addressable(fabric, port_id_of(fabric, node, number)))
			add_level(dump, port_id_of(fabric, node, number), to, sl);
	if (node == NO_NODE && port != NO_PORT)
		add_level(dump, port, to, sl);
	return node != NO_NODE || port != NO_PORT;
}

static bool is_comment(struct scan *scan)
{
	return scan_at_end(scan) || scan_char(scan, '#');
}

static int read_level(void *context)
{
	struct reader *reader = context;
	struct scan *scan = &reader->stream.scan;
	uint32_t from = 0, to, sl;
	uint64_t guid = 0;

	if (is_comment(scan))
		return 0;
	bool by_guid = scan_word(scan, "0x");

	if (!(by_guid ? scan_hex(scan, &guid) : scan_number(scan, &from)) ||
	    !scan_number(scan, &to) || !scan_number(scan, &sl) || sl >= SLS || !is_comment(scan))
		return stream_error(&reader->stream,
				    "a line is a sender's LID or GUID, a destination LID and an SL "
				    "up to 15, as in: 12 34 1");
	if (!(by_guid ? add_by_guid(reader->dump, guid, to, sl) :
			lane_dump_add_level(reader->dump, from, to, sl)))
		return stream_error(
			&reader->stream,
			"the topology has no such sender; save both files at the same time");
	return 0;
}

static int read_map(void *context)
{
	struct reader *reader = context;
	const struct fabric *fabric = reader->dump->fabric;
	struct scan *scan = &reader->stream.scan;
	uint8_t map[MAP_SIZE];
	uint64_t guid = 0, byte = 0;
	uint32_t in, out;

	if (is_comment(scan))
		return 0;
	bool readable = scan_hex(scan, &guid) && scan_number(scan, &in) && scan_number(scan, &out);

	for (unsigned i = 0; i < MAP_SIZE; i++) {
		readable = readable && scan_hex(scan, &byte) && byte <= UINT8_MAX;
		map[i] = byte;
	}
	if (!readable || !is_comment(scan))
		return stream_error(&reader->stream, "a line is a switch's GUID, an input port, an "
						     "output port and eight bytes in hex");
	node_id node = fabric_find_node(fabric, guid);

	if (node == NO_NODE)
		return stream_error(&reader->stream,
				    "the topology has no node 0x%016" PRIx64
				    "; save both files at the same time",
				    guid);
	if (MAX(in, out) <= fabric->nodes[node].port_count)
		lane_dump_add_map(reader->dump, node, in, out, map);
	return 0;
}

int lane_dump_read_levels(struct lane_dump *dump, FILE *in, const char *name, struct error *err)
{
	struct reader reader = { { .name = name, .err = err }, dump };

	return stream_read(&reader.stream, in, read_level, &reader);
}

int lane_dump_read_maps(struct lane_dump *dump, FILE *in, const char *name, struct error *err)
{
	struct reader reader = { { .name = name, .err = err }, dump };

	return stream_read(&reader.stream, in, read_map, &reader);
}

static uint16_t levels_of(const void *context, port_id from, lid_t to)
{
	const struct lane_dump *dump = context;
	const uint16_t *own = dump->levels[from], *any = dump->levels[dump->fabric->port_count];

	return own && own[to] ? own[to] : any && any[to] ? any[to] : 1;
}

static unsigned lane_of(const void *context, node_id node, unsigned in, unsigned out, unsigned sl)
{
	const struct lane_dump *dump = context;
	const struct map *maps = dump->maps[port_id_of(dump->fabric, node, out)];

	return maps && maps[in].given ? maps[in].bytes[sl / 2] >> (sl % 2 ? 0 : 4) & 15 :
					sl % LANES_MAX;
}

struct traffic lane_dump_traffic(const struct lane_dump *dump)
{
	return (struct traffic){ .levels = levels_of, .lane = lane_of, .context = dump };
}

void dumps_write_levels(const struct fabric *fabric, const struct routes *routes, FILE *out)
{
	g_autofree port_id *owners = fabric_lid_owners(fabric, routes->top);

	for (lid_t lid = 1; routes->lanes && lid <= routes->top; lid++)
		if (owners[lid] != NO_PORT)
			fprintf(out, "0 %u 0\n", lid);
}

void dumps_write_maps(const struct fabric *fabric, const struct routes *routes, FILE *out)
{
	static const char *const maps[] = { "0x00 0x00 0x00 0x00 0x00 0x00 0x00 0x00",
					    "0x11 0x11 0x11 0x11 0x11 0x11 0x11 0x11" };

	for (port_id id = 0; routes->lanes && id < fabric->port_count; id++) {
		const struct node *node = node_of(fabric, id);

		for (unsigned in = 0; node_is_switch(node) && fabric->ports[id].peer != NO_PORT &&
				      in <= node->port_count;
		     in++)
			fprintf(out, "0x%016" PRIx64 " %u %u %s\n", node->guid, in,
				fabric->ports[id].number,
				maps[lanes_of_turn(routes->lanes, fabric, node->first_port + in,
						   id)]);
	}
}
