#include "ib/topology/shapes.h"

#include "ib/topology/topology.h"

void shape_shuffle(struct shape *shape, void *items, size_t count, size_t size)
{
	for (char *bytes = items; count > 1; count--) {
		size_t other;

		do
			other = g_rand_int(shape->random) >> (32 - g_bit_storage(count));
		while (other >= count);
		for (size_t i = 0; i < size; i++) {
			char byte = bytes[other * size + i];

			bytes[other * size + i] = bytes[(count - 1) * size + i];
			bytes[(count - 1) * size + i] = byte;
		}
	}
}

bool shape_chance(struct shape *shape, double share)
{
	double high = g_rand_int(shape->random) >> 5, low = g_rand_int(shape->random) >> 6;

	return (high * 0x1p26 + low) * 0x1p-53 < share;
}

/* Returns `holds`, so that a builder can stop in one line. */
static bool require(struct shape *shape, bool holds, const char *fault)
{
	if (!holds && !shape->fault)
		shape->fault = fault;
	return !shape->fault;
}

static bool require_nodes(struct shape *shape, double count)
{
	return require(shape, count <= TOPOLOGY_NODES_MAX, "it would have more than 131072 nodes");
}

static bool require_ports(struct shape *shape, double count)
{
	return require(shape, count <= PORT_NUMBER_MAX, "a switch would have more than 254 ports");
}

static void take_ports(struct shape *shape, uint32_t index, unsigned count)
{
	unsigned *ports = &g_array_index(shape->switches, struct shape_switch, index).ports;

	require_ports(shape, *ports += count);
	require(shape, (shape->port_count += count) <= TOPOLOGY_PORTS_MAX,
		"it would have more than 4194304 ports");
}

G_GNUC_PRINTF(3, 4)
static void add_switch(struct shape *shape, unsigned hosts, const char *format, ...)
{
	struct shape_switch added = { .hosts = hosts };
	va_list args;

	if (!require_nodes(shape, shape->node_count += 1 + hosts))
		return;
	va_start(args, format);
	vsnprintf(added.name, sizeof(added.name), format, args);
	va_end(args);
	g_array_append_val(shape->switches, added);
	take_ports(shape, shape->switches->len - 1, hosts);
}

static void add_link(struct shape *shape, uint32_t a, uint32_t b)
{
	struct shape_link link = { a, b };

	if (shape->fault)
		return;
	take_ports(shape, a, 1);
	take_ports(shape, b, 1);
	g_array_append_val(shape->links, link);
}

/* Half the radix; `count` is the second size, which is the radix unless it is given. */
static unsigned half_radix(struct shape *shape, unsigned *count)
{
	*count = shape->sizes[shape->size_count > 1];
	require(shape, shape->sizes[0] >= 2 && *count,
		"the radix must be 2 or more, and the count 1 or more");
	return require_ports(shape, MAX(shape->sizes[0], *count)) ? shape->sizes[0] / 2 : 0;
}

static void fattree2(struct shape *shape)
{
	unsigned leaves, half = half_radix(shape, &leaves);

	for (unsigned i = 0; half && i < leaves; i++)
		add_switch(shape, half, "leaf%u", i);
	for (unsigned j = 0; j < half; j++)
		add_switch(shape, 0, "spine%u", j);
	for (unsigned i = 0; half && i < leaves; i++)
		for (unsigned j = 0; j < half; j++)
			add_link(shape, i, leaves + j);
}

/* Returns the index of its first leaf. Leaves and spines alternate. */
static uint32_t add_pod(struct shape *shape, unsigned pod, unsigned half)
{
	uint32_t first = shape->switches->len;

	for (unsigned i = 0; i < half; i++) {
		add_switch(shape, half, "leaf%u-%u", pod, i);
		add_switch(shape, 0, "spine%u-%u", pod, i);
	}
	for (unsigned i = 0; i < half * half; i++)
		add_link(shape, first + 2 * (i / half), first + 2 * (i % half) + 1);
	return first;
}

static void fattree3(struct shape *shape)
{
	unsigned pods, half = half_radix(shape, &pods);

	for (unsigned pod = 0; pod < pods && !shape->fault; pod++) {
		uint32_t first = add_pod(shape, pod, half);

		for (unsigned core = 0; core < half * half; core++) {
			if (!pod)
				add_switch(shape, 0, "core%u-%u", core / half, core % half);
			add_link(shape, first + 2 * (core / half) + 1, 2 * half + core);
		}
	}
}

static void lattice(struct shape *shape, bool full_mesh)
{
	unsigned strides[AXES_MAX], count = 1, axes = shape->axis_count;

	for (unsigned axis = axes; axis--; count *= shape->axes[axis]) {
		strides[axis] = count;
		if (!require(shape, shape->axes[axis], "no side of the shape may be 0") ||
		    !require_nodes(shape, (double)count * shape->axes[axis]))
			return;
	}
	for (unsigned at = 0; at < count; at++) {
		g_autoptr(GString) name = g_string_new("sw");

		for (unsigned axis = 0; axis < axes; axis++)
			g_string_append_printf(name, axis ? "-%u" : "%u",
					       at / strides[axis] % shape->axes[axis]);
		add_switch(shape, shape->sizes[1], "%s", name->str);
	}
	for (unsigned at = 0; at < count && !shape->fault; at++)
		for (unsigned axis = 0; axis < axes; axis++) {
			unsigned size = shape->axes[axis], here = at / strides[axis] % size;
			unsigned last = full_mesh || size < 3 ? size - 1 : here + 1;

			for (unsigned there = here + 1; there <= last; there++)
				add_link(shape, at, at + (there % size - here) * strides[axis]);
		}
}

static void torus(struct shape *shape)
{
	lattice(shape, false);
}

static void hyperx(struct shape *shape)
{
	lattice(shape, true);
}

static void dragonfly(struct shape *shape)
{
	unsigned size = shape->sizes[0], spread = shape->sizes[1], groups = size * spread + 1;

	if (!require(shape, size && spread, "a group needs a switch, and a switch a global link") ||
	    !require_ports(shape, size - 1.0 + spread))
		return;
	for (unsigned group = 0; group < groups && !shape->fault; group++) {
		for (unsigned i = 0; i < size; i++)
			add_switch(shape, shape->sizes[2], "g%u-%u", group, i);
		for (unsigned i = 0; i < size; i++)
			for (unsigned j = i + 1; j < size; j++)
				add_link(shape, group * size + i, group * size + j);
	}
	for (unsigned a = 0; a < groups && !shape->fault; a++)
		for (unsigned b = a + 1; b < groups; b++)
			add_link(shape, a * size + (b - 1) / spread, b * size + a / spread);
}

static void dragonfly_plus(struct shape *shape)
{
	unsigned groups, half = half_radix(shape, &groups);

	if (!half || !require(shape, groups > 1 && groups <= half + 1,
			      "it joins from 2 to RADIX/2 + 1 groups"))
		return;
	for (unsigned group = 0; group < groups; group++)
		add_pod(shape, group, half);
	for (unsigned a = 0; a < groups; a++)
		for (unsigned b = a + 1; b < groups; b++)
			for (unsigned i = 0; i < half * (half / (groups - 1)); i++)
				add_link(shape, 2 * (a * half + i % half) + 1,
					 2 * (b * half + i % half) + 1);
}

/* A ring keeps it connected; the other ports are paired at random. */
static void random_graph(struct shape *shape)
{
	unsigned count = shape->sizes[0], degree = shape->sizes[1];

	if (!require(shape, count >= 2 && degree >= 2,
		     "it needs 2 switches and a degree of 2, or more") ||
	    !require_nodes(shape, count) || !require_ports(shape, degree) ||
	    !require(shape, count * degree <= TOPOLOGY_PORTS_MAX, "it would have too many ports"))
		return;
	size_t end_count = (size_t)count * (degree - 2);
	g_autofree uint32_t *ends = g_new(uint32_t, end_count);

	for (unsigned i = 0; i < count; i++)
		add_switch(shape, shape->sizes[2], "sw%u", i);
	for (unsigned i = 0; i < count; i++)
		add_link(shape, i, (i + 1) % count);
	for (size_t i = 0; i < end_count; i++)
		ends[i] = i % count;
	shape_shuffle(shape, ends, end_count, sizeof(*ends));
	for (size_t i = 0; i + 1 < end_count; i += 2)
		if (ends[i] != ends[i + 1])
			add_link(shape, ends[i], ends[i + 1]);
}

const struct shape_kind shape_kinds[] = {
	{ "fattree2", "RADIX[:LEAVES]", 1, 2, false, fattree2 },
	{ "fattree3", "RADIX[:PODS]", 1, 2, false, fattree3 },
	{ "torus", "6x6x6:HOSTS", 2, 2, true, torus },
	{ "hyperx", "12x8:HOSTS", 2, 2, true, hyperx },
	{ "dragonfly", "SWITCHES:GLOBALS:HOSTS", 3, 3, false, dragonfly },
	{ "dragonfly+", "RADIX:GROUPS", 2, 2, false, dragonfly_plus },
	{ "random", "SWITCHES:DEGREE:HOSTS", 3, 3, false, random_graph },
	{ 0 },
};
