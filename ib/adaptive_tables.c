#include "ib/adaptive_tables.h"

#include <glib.h>
#include <infiniband/umad_sm.h>

struct entry {
	uint8_t port; /* InfiniBand only */
	uint16_t group;
	bool is_foreign;
};

static bool is_omnipath(const struct adaptive_form *form)
{
	return form->dialect == DIALECT_OMNIPATH;
}

uint16_t adaptive_settings_attribute(enum dialect dialect)
{
	return dialect == DIALECT_OMNIPATH ? UMAD_SM_ATTR_SWITCH_INFO : MELLANOX_ATTR_ADAPTIVE_INFO;
}

bool adaptive_is_on(enum dialect dialect, const uint8_t *settings)
{
	return settings &&
	       (dialect == DIALECT_OMNIPATH ? field_get(settings, OPA_SWITCH_ADAPTIVE_ENABLED) :
					      mellanox_adapts(settings));
}

struct adaptive_form adaptive_form_of(enum dialect dialect, node_id node, const uint8_t *settings,
				      lid_t linear_top)
{
	if (dialect == DIALECT_OMNIPATH)
		return (struct adaptive_form){ dialect, node,
					       MIN(linear_top, opa_group_lids(settings) - 1),
					       field_get(settings, OPA_SWITCH_PORT_GROUP_TOP), 1 };
	return (struct adaptive_form){ dialect, node, linear_top,
				       field_get(settings, MELLANOX_GROUP_TOP),
				       field_get(settings, MELLANOX_EXTRA_SUBGROUPS) + 1 };
}

uint16_t adaptive_attribute(enum dialect dialect, enum adaptive_table table)
{
	static const uint16_t attributes[DIALECT_COUNT][ADAPTIVE_TABLES] = {
		[DIALECT_INFINIBAND] = { MELLANOX_ATTR_ADAPTIVE_GROUPS,
					 MELLANOX_ATTR_ADAPTIVE_LFT },
		[DIALECT_OMNIPATH] = { OPA_ATTR_PORT_GROUP, OPA_ATTR_PORT_GROUP_FORWARDING },
	};

	return attributes[dialect][table];
}

enum adaptive_table adaptive_table_of(uint16_t attribute)
{
	return attribute == MELLANOX_ATTR_ADAPTIVE_GROUPS || attribute == OPA_ATTR_PORT_GROUP ?
		       ADAPTIVE_GROUPS :
		       ADAPTIVE_ENTRIES;
}

unsigned adaptive_lids_per_block(enum dialect dialect)
{
	return dialect == DIALECT_OMNIPATH ? LFT_BLOCK : MELLANOX_ENTRIES_PER_BLOCK;
}

unsigned adaptive_block_of_group(enum dialect dialect, unsigned group)
{
	return dialect == DIALECT_OMNIPATH ? (group - 1) / OPA_GROUPS_PER_BLOCK :
					     group % GROUPS_MAX / MELLANOX_MASKS_PER_BLOCK;
}

static unsigned per_block(const struct adaptive_form *form, enum adaptive_table table)
{
	if (table == ADAPTIVE_ENTRIES)
		return adaptive_lids_per_block(form->dialect);
	return is_omnipath(form) ? OPA_GROUPS_PER_BLOCK : MELLANOX_MASKS_PER_BLOCK;
}

/* How many entries or masks are in force. */
static unsigned length(const struct adaptive_form *form, enum adaptive_table table)
{
	if (table == ADAPTIVE_ENTRIES)
		return form->top ? form->top + 1 : 0;
	return is_omnipath(form) ? form->group_top : (form->group_top + 1) * form->subgroups;
}

unsigned adaptive_block_count(const struct adaptive_form *form, enum adaptive_table table)
{
	unsigned per = per_block(form, table);

	return MIN((length(form, table) + per - 1) / per, ADAPTIVE_BLOCKS_MAX);
}

/* The index of a block's first entry or mask in its table. */
static unsigned start_of(const struct adaptive_form *form, enum adaptive_table table,
			 unsigned block)
{
	return block * per_block(form, table);
}

static unsigned group_at(const struct adaptive_form *form, unsigned at)
{
	return is_omnipath(form) ? at + 1 : at / form->subgroups ?: GROUPS_MAX;
}

static struct port_set get_mask(const struct adaptive_form *form, const uint8_t *data, unsigned at)
{
	struct port_set ports = { 0 };

	if (is_omnipath(form)) {
		uint64_t mask =
			field_get(data, field_at(FIELD(0, 0, 64), at % OPA_GROUPS_PER_BLOCK));

		return (struct port_set){ { mask << 1, mask >> 63 } };
	}
	for (unsigned word = 0; word < PORT_SET_WORDS; word++)
		ports.word[word] = field_get(data + at % 2 * MELLANOX_MASK_SIZE,
					     field_at(FIELD(0, 0, 64), PORT_SET_WORDS - 1 - word));
	port_set_remove(&ports, NO_ROUTE);
	return ports;
}

static void put_mask(const struct adaptive_form *form, uint8_t *data, unsigned at,
		     struct port_set ports)
{
	if (is_omnipath(form))
		field_put(data, field_at(FIELD(0, 0, 64), at % OPA_GROUPS_PER_BLOCK),
			  ports.word[0] >> 1 | ports.word[1] << 63);
	for (unsigned word = 0; !is_omnipath(form) && word < PORT_SET_WORDS; word++)
		field_put(data + at % 2 * MELLANOX_MASK_SIZE,
			  field_at(FIELD(0, 0, 64), PORT_SET_WORDS - 1 - word), ports.word[word]);
}

static struct entry get_entry(const struct adaptive_form *form, const uint8_t *data, lid_t lid)
{
	if (is_omnipath(form))
		return (struct entry){ NO_ROUTE, (uint8_t)(data[lid % LFT_BLOCK] + 1), false };
	const uint8_t *entry = data + lid % MELLANOX_ENTRIES_PER_BLOCK * MELLANOX_ENTRY_SIZE;
	unsigned state = field_get(entry, MELLANOX_ENTRY_STATE),
		 port = field_get(entry, MELLANOX_ENTRY_PORT),
		 group = field_get(entry, MELLANOX_ENTRY_GROUP);

	if (state == ENTRY_STATIC)
		return (struct entry){ port, NO_GROUP, false };
	return (struct entry){ port, group ?: GROUPS_MAX,
			       state != ENTRY_FREE || !group ||
				       field_get(entry, MELLANOX_ENTRY_TABLE) };
}

static void put_entry(const struct adaptive_form *form, uint8_t *data, lid_t lid, struct entry from)
{
	uint8_t *entry = data + lid % MELLANOX_ENTRIES_PER_BLOCK * MELLANOX_ENTRY_SIZE;

	if (is_omnipath(form)) {
		data[lid % LFT_BLOCK] = from.group - 1;
		return;
	}
	field_put(entry, MELLANOX_ENTRY_STATE, from.group ? ENTRY_FREE : ENTRY_STATIC);
	field_put(entry, MELLANOX_ENTRY_PORT, from.port);
	field_put(entry, MELLANOX_ENTRY_GROUP, from.group);
}

/* Tables are compared block by block, so what one has beyond its top counts too. */
static struct entry entry_of(const struct adaptive_form *form, const struct routes *routes,
			     lid_t lid)
{
	const struct lft *lft = form->node < routes->node_count && !is_omnipath(form) ?
					routes->lft[form->node] :
					NULL;

	return (struct entry){ lft && lid < lft->size ? lft->port[lid] : NO_ROUTE,
			       routes_group_of(routes, form->node, lid), false };
}

static void set_entry(const struct adaptive_form *form, struct routes *routes, lid_t lid,
		      struct entry entry)
{
	const struct lft *lft = routes->lft[form->node];

	if (entry.port != entry_of(form, routes, lid).port &&
	    (lid <= routes->top || (lft && lid < lft->size)))
		routes_set(routes, form->node, lid, entry.port);
	if (lid <= routes->top)
		routes_set_group_of(routes, form->node, lid, entry.group);
}

void adaptive_encode(const struct adaptive_form *form, enum adaptive_table table, unsigned block,
		     const struct routes *routes, uint8_t *data)
{
	memset(data, 0, ADAPTIVE_BLOCK_SIZE);
	for (unsigned at = start_of(form, table, block); at < start_of(form, table, block + 1);
	     at++) {
		if (table == ADAPTIVE_ENTRIES)
			put_entry(form, data, at, entry_of(form, routes, at));
		else
			put_mask(form, data, at,
				 routes_group(routes, form->node, group_at(form, at)));
	}
}

static enum adaptive_finding decode_mask(const struct adaptive_form *form, unsigned at,
					 const uint8_t *data, struct routes *routes)
{
	struct port_set ports = get_mask(form, data, at);
	unsigned group = group_at(form, at);

	if (at >= length(form, ADAPTIVE_GROUPS))
		return port_set_is_empty(&ports) ? FOUND_AS_ENCODED : FOUND_LEFTOVERS;
	struct port_set others = routes_group(routes, form->node, group);

	for (unsigned word = 0; form->subgroups > 1 && word < PORT_SET_WORDS; word++)
		ports.word[word] |= others.word[word];
	routes_set_group(routes, form->node, group, &ports);
	return group == GROUPS_MAX && !port_set_is_empty(&ports) ? FOUND_FOREIGN : FOUND_AS_ENCODED;
}

static enum adaptive_finding decode_entry(const struct adaptive_form *form, lid_t lid,
					  const uint8_t *data, struct routes *routes)
{
	struct entry entry = get_entry(form, data, lid);

	if (lid > form->top) {
		set_entry(form, routes, lid, (struct entry){ .port = NO_ROUTE });
		return entry.port == NO_ROUTE && !entry.group ? FOUND_AS_ENCODED : FOUND_LEFTOVERS;
	}
	set_entry(form, routes, lid, entry);
	return entry.is_foreign ? FOUND_FOREIGN : FOUND_AS_ENCODED;
}

enum adaptive_finding adaptive_decode(const struct adaptive_form *form, enum adaptive_table table,
				      unsigned block, const uint8_t *data, struct routes *routes)
{
	enum adaptive_finding worst = FOUND_AS_ENCODED;

	for (unsigned at = start_of(form, table, block); at < start_of(form, table, block + 1);
	     at++) {
		enum adaptive_finding found =
			(table == ADAPTIVE_ENTRIES ? decode_entry : decode_mask)(form, at, data,
										 routes);

		worst = MAX(worst, found);
	}
	return worst;
}

static bool element_matches(const struct adaptive_form *form, enum adaptive_table table,
			    unsigned at, const uint8_t *data, const struct routes *routes)
{
	if (table == ADAPTIVE_GROUPS) {
		struct port_set found = get_mask(form, data, at),
				wanted = routes_group(routes, form->node, group_at(form, at));

		return port_set_equals(&found, &wanted);
	}
	struct entry found = get_entry(form, data, at), wanted = entry_of(form, routes, at);

	return found.port == wanted.port && found.group == wanted.group && !found.is_foreign;
}

bool adaptive_matches(const struct adaptive_form *form, enum adaptive_table table, unsigned block,
		      const uint8_t *data, const struct routes *routes)
{
	for (unsigned at = start_of(form, table, block); at < start_of(form, table, block + 1);
	     at++)
		if (at < length(form, table) && !element_matches(form, table, at, data, routes))
			return false;
	return true;
}

void adaptive_copy_block(const struct adaptive_form *form, enum adaptive_table table,
			 unsigned block, const struct routes *from, struct routes *to)
{
	for (unsigned at = start_of(form, table, block); at < start_of(form, table, block + 1);
	     at++) {
		if (table == ADAPTIVE_ENTRIES) {
			set_entry(form, to, at, entry_of(form, from, at));
			continue;
		}
		struct port_set ports = routes_group(from, form->node, group_at(form, at));

		routes_set_group(to, form->node, group_at(form, at), &ports);
	}
}
