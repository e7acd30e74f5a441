#include "ib/twin/twin.h"

#include <infiniband/umad_sm.h>
#include <stdlib.h>

#include "ib/attr.h"
#include "ib/base/text.h"
#include "ib/mellanox.h"

enum { CHUNK_SIZE = 1 << 16 };

struct twin *twin_new(enum dialect dialect)
{
	struct twin *twin = g_new(struct twin, 1);

	*twin = (struct twin){ .fabric = fabric_new(dialect),
			       .answers = g_array_new(false, false, sizeof(struct answer)),
			       .bytes = g_string_chunk_new(CHUNK_SIZE) };
	return twin;
}

void twin_free(struct twin *twin)
{
	if (!twin)
		return;
	shared_release(twin->fabric);
	g_array_unref(twin->answers);
	g_string_chunk_free(twin->bytes);
	g_free(twin);
}

bool twin_has_room(const struct twin *twin, unsigned port_count)
{
	return twin->fabric->node_count < TWIN_NODES_MAX &&
	       twin->fabric->port_count + port_count < TWIN_PORTS_MAX;
}

void twin_add(struct twin *twin, struct answer answer)
{
	const struct twin_attribute *row = twin_attribute(twin->fabric->dialect, answer.attribute);

	answer.data = answer.status ? NULL :
				      (uint8_t *)g_string_chunk_insert_len(
					      twin->bytes, (const char *)answer.data, row->size);
	for (size_t i = 0; answer.data && i < G_N_ELEMENTS(row->keys) && row->keys[i]; i++)
		field_put(answer.data, row->keys[i], 0);
	g_array_append_val(twin->answers, answer);
}

static int compare(const void *left, const void *right)
{
	const struct answer *a = left, *b = right;

	if (a->port != b->port)
		return a->port < b->port ? -1 : 1;
	if (a->attribute != b->attribute)
		return a->attribute - b->attribute;
	return (a->modifier > b->modifier) - (a->modifier < b->modifier);
}

static void interpret(struct fabric *fabric, const struct answer *answer)
{
	node_id node = fabric->ports[answer->port].node;

	switch (answer->attribute) {
	case UMAD_SM_ATTR_NODE_DESC:
		text_clean(fabric->nodes[node].description, answer->data, DESCRIPTION_SIZE);
		break;
	case UMAD_SM_ATTR_NODE_INFO:
		attr_read_node_info(fabric, node, answer->data);
		fabric_set_port_guid(
			fabric, end_port_of(fabric, answer->port),
			field_get(answer->data, attr_layout(fabric->dialect)->node.port_guid));
		break;
	case UMAD_SM_ATTR_SWITCH_INFO:
		if (node_is_switch(&fabric->nodes[node]))
			attr_read_switch_info(fabric, node, answer->data);
		break;
	case UMAD_SM_ATTR_PORT_INFO:
		attr_read_port_info(fabric, answer->port, answer->data);
		break;
	case UMAD_SM_ATTR_MLNX_EXT_PORT_INFO:
		mellanox_read_port_info(&fabric->ports[answer->port], answer->data);
		break;
	default:
		break;
	}
}

void twin_settle(struct twin *twin)
{
	if (twin->settled < twin->answers->len)
		g_array_sort(twin->answers, compare);
	twin->settled = twin->answers->len;
	for (unsigned i = 0; i < twin->settled; i++)
		if (twin_answer(twin, i)->data)
			interpret(twin->fabric, twin_answer(twin, i));
}

/* The first of that port and attribute, from a modifier on. */
static const struct answer *find_from(const struct twin *twin, struct answer key)
{
	unsigned low = 0, high = twin->settled;

	while (low < high) {
		unsigned middle = (low + high) / 2;

		if (compare(twin_answer(twin, middle), &key) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	const struct answer *found = low < twin->settled ? twin_answer(twin, low) : NULL;

	return found && found->port == key.port && found->attribute == key.attribute ? found : NULL;
}

const struct answer *twin_find(const struct twin *twin, port_id port, uint16_t attribute,
			       uint32_t modifier)
{
	const struct answer *found = find_from(
		twin,
		(struct answer){ .port = port, .attribute = attribute, .modifier = modifier });

	return found && found->modifier == modifier ? found : NULL;
}

const uint8_t *twin_data(const struct twin *twin, port_id port, uint16_t attribute)
{
	const struct answer *found =
		find_from(twin, (struct answer){ .port = port, .attribute = attribute });

	return found ? found->data : NULL;
}

const uint8_t *twin_block(const struct twin *twin, port_id port, uint16_t attribute,
			  uint32_t modifier)
{
	const struct answer *found = twin_find(twin, port, attribute, modifier);

	return found ? found->data : NULL;
}

struct plane twin_plane(const struct twin *twin, port_id port)
{
	struct plane plane = { 0 };

	for (unsigned index = 0; index < HIERARCHY_INDEXES_MAX; index++) {
		const uint8_t *info =
			twin_block(twin, port, UMAD_SM_ATTR_HIERARCHY_INFO,
				   hierarchy_modifier(index, twin->fabric->ports[port].number));

		if (!info)
			break;
		plane_read(&plane, info);
	}
	return plane;
}
