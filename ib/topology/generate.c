/* Reads a generator's sizes and options, and turns its shape into nodes and cables. */
#include <errno.h>

#include "ib/topology/builder.h"
#include "ib/topology/shapes.h"
#include "ib/topology/topology.h"

#define GUID_BASE UINT64_C(0x0002c90300000000)

enum { GUID_STEP = 16, VENDOR = 0x2c9, SIZE_MAX_GIVEN = 1000000, RAILS_MAX = 64 };

struct options {
	double drop_links, drop_hosts;
	bool shuffle;
	struct link_rate rate;
	uint32_t seed, rails;
};

struct host {
	uint32_t serial, leaf, server;
	uint8_t leaf_port, rail;
};

static bool parse_number(const char *text, uint32_t limit, unsigned *number)
{
	guint64 value;

	if (!g_ascii_string_to_unsigned(text, 10, 0, limit, &value, NULL))
		return false;
	*number = value;
	return true;
}

static bool parse_share(const char *text, double *share)
{
	char *end;

	*share = g_ascii_strtod(text, &end);
	return end != text && !*end && *share >= 0 && *share <= 1;
}

static bool parse_option(const char *word, struct options *options)
{
	const char *value = strchrnul(word, '=') + (strchr(word, '=') != NULL);

	if (g_str_has_prefix(word, "drop-links="))
		return parse_share(value, &options->drop_links);
	if (g_str_has_prefix(word, "drop-hosts="))
		return parse_share(value, &options->drop_hosts);
	if (g_str_has_prefix(word, "rate="))
		return rate_parse(value, &options->rate);
	if (g_str_has_prefix(word, "seed="))
		return parse_number(value, UINT32_MAX, &options->seed);
	if (g_str_has_prefix(word, "rails="))
		return parse_number(value, RAILS_MAX, &options->rails) && options->rails;
	options->shuffle = true;
	return strcmp(word, "shuffle") == 0;
}

static bool parse_size(const char *word, const struct shape_kind *kind, struct shape *shape)
{
	if (shape->size_count == kind->sizes_max)
		return false;
	if (shape->size_count++ || !kind->lattice)
		return parse_number(word, SIZE_MAX_GIVEN, &shape->sizes[shape->size_count - 1]);
	g_auto(GStrv) sides = g_strsplit(word, "x", 0);

	for (char **side = sides; *side; side++)
		if (shape->axis_count == AXES_MAX ||
		    !parse_number(*side, SIZE_MAX_GIVEN, &shape->axes[shape->axis_count++]))
			return false;
	return true;
}

static node_id add_node(struct fabric *fabric, enum node_type type, uint32_t serial,
			unsigned port_count)
{
	uint64_t guid = GUID_BASE + (uint64_t)GUID_STEP * serial;
	node_id id = fabric_add_node(fabric, type, guid, port_count);
	unsigned end_port = type != NODE_SWITCH;

	fabric->nodes[id].system_guid = guid;
	fabric->nodes[id].vendor_id = VENDOR;
	fabric->nodes[id].enhanced_port0 = type == NODE_SWITCH;
	fabric_set_port_guid(fabric, port_id_of(fabric, id, end_port), guid + end_port);
	return id;
}

static void add_cable(struct fabric *fabric, port_id a, port_id b, struct link_rate rate)
{
	fabric_connect(fabric, a, b);
	fabric->ports[a].rate = fabric->ports[b].rate = rate;
}

/* The switches that have hosts. */
static GArray *list_leaves(const struct shape *shape)
{
	GArray *leaves = g_array_new(false, false, sizeof(uint32_t));

	for (uint32_t i = 0; i < shape->switches->len; i++)
		if (g_array_index(shape->switches, struct shape_switch, i).hosts)
			g_array_append_val(leaves, i);
	return leaves;
}

/* A server has an adapter on each leaf of its group, one for each rail. Returns how many in all. */
static uint32_t place_hosts(struct shape *shape, const struct options *options,
			    const uint32_t *serials, struct host *hosts)
{
	const struct shape_switch *switches = (struct shape_switch *)shape->switches->data;
	g_autoptr(GArray) leaves = list_leaves(shape);
	uint32_t count = 0;

	for (uint32_t first = 0; first < leaves->len; first += options->rails) {
		const uint32_t *group = &g_array_index(leaves, uint32_t, first);

		for (unsigned port = 1; port <= switches[group[0]].hosts; port++) {
			for (unsigned rail = 0; rail < options->rails; rail++)
				hosts[count + rail] =
					(struct host){ *serials++, group[rail],
						       count / options->rails, port, rail };
			if (!count || !shape_chance(shape, options->drop_hosts))
				count += options->rails;
		}
	}
	return count;
}

/* Whatever is dropped leaves its ports empty, so that the rest is cabled as before. */
static void populate(struct fabric *fabric, struct shape *shape, const struct options *options,
		     const uint32_t *serials, unsigned radix)
{
	const struct shape_switch *switches = (struct shape_switch *)shape->switches->data;
	g_autofree struct host *hosts = g_new(struct host, shape->node_count);
	uint32_t count = shape->switches->len;
	uint32_t host_count = place_hosts(shape, options, serials + count, hosts);
	g_autofree uint8_t *used = g_malloc0(count);

	for (uint32_t i = 0; i < host_count; i++) {
		add_node(fabric, NODE_ADAPTER, hosts[i].serial, 1);
		snprintf(fabric->nodes[i].description, DESCRIPTION_SIZE, "node%05u mlx5_%u",
			 hosts[i].server, hosts[i].rail);
	}
	for (uint32_t i = 0; i < count; i++) {
		node_id id = add_node(fabric, NODE_SWITCH, serials[i], radix);

		g_strlcpy(fabric->nodes[id].description, switches[i].name, DESCRIPTION_SIZE);
		used[i] = switches[i].hosts;
	}
	for (uint32_t i = 0; i < host_count; i++)
		add_cable(fabric, port_id_of(fabric, i, 1),
			  port_id_of(fabric, host_count + hosts[i].leaf, hosts[i].leaf_port),
			  options->rate);
	for (unsigned i = 0; i < shape->links->len; i++) {
		struct shape_link link = g_array_index(shape->links, struct shape_link, i);
		port_id a = port_id_of(fabric, host_count + link.a, ++used[link.a]);
		port_id b = port_id_of(fabric, host_count + link.b, ++used[link.b]);

		if (!shape_chance(shape, options->drop_links))
			add_cable(fabric, a, b, options->rate);
	}
}

static const char *build(struct fabric *fabric, const struct shape_kind *kind, struct shape *shape,
			 const struct options *options)
{
	g_autoptr(GRand) random = g_rand_new_with_seed_array(&options->seed, 1);
	g_autoptr(GArray) switches = g_array_new(false, false, sizeof(struct shape_switch));
	g_autoptr(GArray) links = g_array_new(false, false, sizeof(struct shape_link));
	unsigned radix = 1;

	shape->random = random;
	shape->switches = switches;
	shape->links = links;
	kind->build(shape);
	if (shape->fault)
		return shape->fault;
	g_autoptr(GArray) leaves = list_leaves(shape);

	if (leaves->len % options->rails)
		return "the number of its switches with hosts must be a multiple of the rails";
	g_autofree uint32_t *serials = g_new0(uint32_t, shape->node_count);

	for (uint32_t i = 0; i < shape->node_count; i++)
		serials[i] = i + 1;
	if (options->shuffle) {
		shape_shuffle(shape, serials, shape->node_count, sizeof(*serials));
		shape_shuffle(shape, links->data, links->len, sizeof(struct shape_link));
	}
	for (unsigned i = 0; i < switches->len; i++)
		radix = MAX(radix, g_array_index(switches, struct shape_switch, i).ports);
	populate(fabric, shape, options, serials, radix);
	return NULL;
}

static int refuse_unknown(const char *spec, struct error *err)
{
	g_autoptr(GString) kinds = g_string_new(NULL);

	for (const struct shape_kind *kind = shape_kinds; kind->name; kind++)
		g_string_append_printf(kinds, "%s%s:%s", kinds->len ? ", " : "", kind->name,
				       kind->usage);
	return error_set(err, -ENOENT,
			 "%s: there is no such file, and it is none of the generators: %s", spec,
			 kinds->str);
}

int topology_generate(const char *spec, struct fabric *fabric, struct error *err)
{
	g_auto(GStrv) words = g_strsplit_set(spec, ":, ", 0);
	const struct shape_kind *kind = shape_kinds;
	struct options options = { .rate = { 4, SPEED_EDR }, .seed = 1, .rails = 1 };
	struct shape shape = { 0 };
	bool sizes_read = true;

	while (kind->name && g_strcmp0(kind->name, words[0]) != 0)
		kind++;
	if (!kind->name)
		return refuse_unknown(spec, err);
	for (char **word = words + 1; *word; word++)
		if (!g_ascii_isalpha(**word))
			sizes_read &= parse_size(*word, kind, &shape);
		else if (!parse_option(*word, &options))
			return error_set(
				err, -EINVAL,
				"%s: \"%s\" is none of drop-links=SHARE, drop-hosts=SHARE "
				"(0 to 1), shuffle, rails=N (1 to 64), rate=4xEDR and seed=N",
				spec, *word);
	const char *fault = !sizes_read || shape.size_count < kind->sizes_min ?
				    "its sizes are wrong" :
				    build(fabric, kind, &shape, &options);

	return fault ? error_set(err, -EINVAL, "%s: %s; the form is %s:%s", spec, fault, kind->name,
				 kind->usage) :
		       0;
}
