#include "sm/pm/history/chart.h"

#include "ib/wire.h"
#include "sm/core/site.h"

enum {
	CHANGE_PART = FIELD(0, 0, 8),
	CHANGE_GUID = FIELD(1, 0, 64),
	CHANGE_FIRST = FIELD(9, 0, 32),
	CHANGE_COUNT = FIELD(13, 0, 32),
	CHANGE_HEADER = 17,

	PORT_GUID = FIELD(0, 0, 64),
	PORT_PEER_GUID = FIELD(8, 0, 64),
	PORT_PEER_PORT = FIELD(16, 0, 8),
	PORT_LID = FIELD(17, 0, 32),
	PORT_LMC = FIELD(21, 0, 3),
	PORT_PRESENT = FIELD(21, 3, 1), /* its node */
	PORT_MTU = FIELD(21, 4, 4),
	PORT_RATES = FIELD(22, 0, 8), /* width and speed: in use, and supported */
	PORT_SIZE = 26,

	GROUP_WORDS = FIELD(0, 0, 64),
	GROUP_NUMBER = FIELD(0, 0, 16),
};

static const unsigned entry_sizes[CHART_PART_COUNT] = { PORT_SIZE, 1, sizeof(struct port_set), 2 };

void chart_keep(struct chart *place, struct chart chart)
{
	struct chart old = *place;

	*place = (struct chart){ shared_hold(chart.fabric), shared_hold(chart.routes) };
	shared_release(old.fabric);
	shared_release(old.routes);
}

bool chart_follows(struct chart before, struct chart after)
{
	if (!before.fabric || before.fabric->node_count > after.fabric->node_count)
		return false;
	for (node_id node = 0; node < before.fabric->node_count; node++)
		if (before.fabric->nodes[node].guid != after.fabric->nodes[node].guid ||
		    before.fabric->nodes[node].port_count != after.fabric->nodes[node].port_count)
			return false;
	return true;
}

struct pen {
	GByteArray *bytes;
	uint64_t guid;
	size_t header; /* of the latest change */
};

/* Room for some entries, in the latest change if they continue it. */
static uint8_t *add_entries(struct pen *pen, enum chart_part part, uint32_t first, uint32_t count)
{
	GByteArray *bytes = pen->bytes;
	const uint8_t *last = bytes->len ? bytes->data + pen->header : NULL;
	size_t size = (size_t)count * entry_sizes[part];

	if (last && field_get(last, CHANGE_PART) == part &&
	    field_get(last, CHANGE_GUID) == pen->guid &&
	    field_get(last, CHANGE_FIRST) + field_get(last, CHANGE_COUNT) == first) {
		field_put(bytes->data + pen->header, CHANGE_COUNT,
			  field_get(last, CHANGE_COUNT) + count);
	} else {
		uint8_t header[CHANGE_HEADER] = { part };

		field_put(header, CHANGE_GUID, pen->guid);
		field_put(header, CHANGE_FIRST, first);
		field_put(header, CHANGE_COUNT, count);
		pen->header = bytes->len;
		g_byte_array_append(bytes, header, sizeof(header));
	}
	g_byte_array_set_size(bytes, bytes->len + size);
	return memset(bytes->data + bytes->len - size, 0, size);
}

static void write_port(const struct fabric *fabric, port_id id, uint8_t *entry)
{
	const struct port *port = &fabric->ports[id];
	const uint8_t rates[] = { port->rate.width, port->rate.speed, port->rate_cap.width,
				  port->rate_cap.speed };
	struct site site = site_of(fabric, id);

	field_put(entry, PORT_GUID, port->guid);
	field_put(entry, PORT_PEER_GUID, site.peer_guid);
	field_put(entry, PORT_PEER_PORT, site.peer_port);
	field_put(entry, PORT_LID, port->lid);
	field_put(entry, PORT_LMC, port->lmc);
	field_put(entry, PORT_PRESENT, !node_of(fabric, id)->absent);
	field_put(entry, PORT_MTU, port->mtu);
	memcpy(entry + field_offset(PORT_RATES) / 8, rates, sizeof(rates));
}

static void write_ports(struct pen *pen, const struct fabric *before, const struct fabric *after,
			node_id node)
{
	for (unsigned number = 0; number <= after->nodes[node].port_count; number++) {
		uint8_t old[PORT_SIZE] = { 0 }, new[PORT_SIZE] = { 0 };

		if (before && node < before->node_count)
			write_port(before, port_id_of(before, node, number), old);
		write_port(after, port_id_of(after, node, number), new);
		if (memcmp(old, new, PORT_SIZE) != 0)
			memcpy(add_entries(pen, CHART_PORTS, number, 1), new, PORT_SIZE);
	}
}

static const struct lft *table_of(const struct routes *routes, node_id node)
{
	return node < routes->node_count ? routes->lft[node] : NULL;
}

/* A table that is not known now stays as it was last known. */
static void write_exits(struct pen *pen, const struct lft *before, const struct lft *after)
{
	unsigned blocks = after ? after->size / LFT_BLOCK : 0;
	unsigned common = before ? MIN(before->size / LFT_BLOCK, blocks) : 0;

	for (unsigned block = 0; block < blocks; block++) {
		if (block < common)
			block = lft_next_difference(before, after, block, common);
		if (block < blocks)
			memcpy(add_entries(pen, CHART_EXITS, block * LFT_BLOCK, LFT_BLOCK),
			       after->port + (size_t)block * LFT_BLOCK, LFT_BLOCK);
	}
}

static void write_groups(struct pen *pen, const struct routes *before, const struct routes *after,
			 node_id node)
{
	lid_t end = MAX(before->top, after->top) + 1;

	for (unsigned group = 0;
	     (group = routes_next_group_difference(before, after, node, group + 1)) != NO_GROUP;) {
		struct port_set ports = routes_group(after, node, group);
		uint8_t *entry = add_entries(pen, CHART_GROUPS, group, 1);

		for (unsigned w = 0; w < PORT_SET_WORDS; w++)
			field_put(entry, field_at(GROUP_WORDS, w), ports.word[w]);
	}
	for (lid_t lid = 0;
	     (lid = routes_next_group_of_difference(before, after, node, lid, end)) < end;) {
		lid -= lid % LFT_BLOCK;

		uint8_t *entries = add_entries(pen, CHART_GROUP_OF, lid, LFT_BLOCK);

		for (unsigned i = 0; i < LFT_BLOCK; i++)
			field_put(entries + 2 * i, GROUP_NUMBER,
				  routes_group_of(after, node, lid++));
	}
}

GByteArray *chart_write(struct chart before, struct chart after)
{
	struct routes *none = routes_new(0, 0);
	const struct routes *old = before.routes ?: none;
	struct pen pen = { .bytes = g_byte_array_new() };

	for (node_id node = 0; before.fabric != after.fabric && node < after.fabric->node_count;
	     node++) {
		pen.guid = after.fabric->nodes[node].guid;
		write_ports(&pen, before.fabric, after.fabric, node);
	}
	for (node_id node = 0; old != after.routes && node < after.fabric->node_count; node++) {
		pen.guid = after.fabric->nodes[node].guid;
		write_exits(&pen, table_of(old, node), table_of(after.routes, node));
		write_groups(&pen, old, after.routes, node);
	}
	shared_release(none);
	return pen.bytes;
}

struct replay replay_new(const struct fabric *fabric, lid_t top)
{
	struct replay replay = { fabric_new(fabric->dialect), routes_new(fabric->node_count, top) };

	for (node_id id = 0; id < fabric->node_count; id++) {
		struct node node = fabric->nodes[id];

		fabric_add_node(replay.fabric, node.type, node.guid, node.port_count);
		node.absent = true;
		replay.fabric->nodes[id] = node;
	}
	replay.routes->groups = port_groups_new(fabric->node_count, top);
	return replay;
}

void replay_clear(struct replay *replay)
{
	shared_release(g_steal_pointer(&replay->fabric));
	shared_release(g_steal_pointer(&replay->routes));
}

static uint32_t room_for(const struct replay *replay, const struct chart_change *change)
{
	if (change->node == NO_NODE)
		return 0;
	const struct node *node = &replay->fabric->nodes[change->node];

	if (change->part == CHART_PORTS)
		return node->port_count + 1;
	if (!node_is_switch(node))
		return 0;
	if (change->part == CHART_GROUPS)
		return change->first == NO_GROUP ? 0 : GROUPS_MAX + 1;
	return replay->routes->top + 1;
}

bool replay_next(const struct replay *replay, const uint8_t *bytes, size_t size, size_t *at,
		 struct chart_change *change)
{
	while (size - *at >= CHANGE_HEADER && bytes[*at] < CHART_PART_COUNT) {
		const uint8_t *header = bytes + *at;
		uint64_t guid = field_get(header, CHANGE_GUID);

		*change = (struct chart_change){
			*header, guid ? fabric_find_node(replay->fabric, guid) : NO_NODE,
			field_get(header, CHANGE_FIRST), field_get(header, CHANGE_COUNT),
			header + CHANGE_HEADER
		};

		uint64_t length =
			CHANGE_HEADER + (uint64_t)change->count * entry_sizes[change->part];
		uint32_t room = room_for(replay, change);

		if (length > size - *at)
			return false;
		*at += length;
		change->count = MIN(change->count, room - MIN(room, change->first));
		if (change->count)
			return true;
	}
	return false;
}

static struct link_rate rate_at(const uint8_t *entry, unsigned index)
{
	unsigned speed = field_get(entry, field_at(PORT_RATES, 2 * index + 1));

	return (struct link_rate){ field_get(entry, field_at(PORT_RATES, 2 * index)),
				   speed < SPEED_COUNT ? speed : SPEED_UNKNOWN };
}

static void read_port(struct fabric *fabric, port_id id, const uint8_t *entry)
{
	struct port *port = &fabric->ports[id];
	port_id peer = site_find(fabric, (struct site){ field_get(entry, PORT_PEER_GUID),
							.port = field_get(entry, PORT_PEER_PORT) });

	if (field_get(entry, PORT_GUID))
		fabric_set_port_guid(fabric, id, field_get(entry, PORT_GUID));
	if (peer == NO_PORT || peer == id)
		fabric_disconnect(fabric, id);
	else
		fabric_connect(fabric, id, peer);
	port->lid = field_get(entry, PORT_LID);
	port->lmc = field_get(entry, PORT_LMC);
	port->mtu = field_get(entry, PORT_MTU);
	port->rate = rate_at(entry, 0);
	port->rate_cap = rate_at(entry, 1);
	node_of(fabric, id)->absent = !field_get(entry, PORT_PRESENT);
}

static void read_group(struct routes *routes, node_id node, unsigned group, const uint8_t *entry)
{
	struct port_set ports;

	for (unsigned w = 0; w < PORT_SET_WORDS; w++)
		ports.word[w] = field_get(entry, field_at(GROUP_WORDS, w));
	routes_set_group(routes, node, group, &ports);
}

static void read_groups_of(struct routes *routes, const struct chart_change *change)
{
	/* Setting one entry gives the table an entry for each LID. */
	routes_set_group_of(routes, change->node, change->first,
			    !routes_group_of(routes, change->node, change->first));

	uint16_t *entries = routes->groups->table[change->node]->entries + change->first;

	for (size_t i = 0; i < change->count; i++)
		entries[i] = field_get(change->data + 2 * i, GROUP_NUMBER);
}

void replay_apply(struct replay *replay, const struct chart_change *change)
{
	if (change->part == CHART_EXITS) {
		memcpy(routes_edit(replay->routes, change->node) + change->first, change->data,
		       change->count);
		return;
	}
	if (change->part == CHART_GROUP_OF) {
		read_groups_of(replay->routes, change);
		return;
	}
	for (size_t i = 0; i < change->count; i++) {
		const uint8_t *entry = change->data + i * entry_sizes[change->part];

		if (change->part == CHART_PORTS)
			read_port(replay->fabric,
				  port_id_of(replay->fabric, change->node, change->first + i),
				  entry);
		else
			read_group(replay->routes, change->node, change->first + i, entry);
	}
}

bool replay_differs(const struct replay *replay, const struct chart_change *change, lid_t lid)
{
	size_t i = lid - change->first;

	return change->part == CHART_EXITS ?
		       change->data[i] != routes_port(replay->routes, change->node, lid) :
		       field_get(change->data + 2 * i, GROUP_NUMBER) !=
			       routes_group_of(replay->routes, change->node, lid);
}
