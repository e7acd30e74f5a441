/*
 * adaptive_tables: between a switch's adaptive tables on the wire and `struct routes`.
 *
 * On InfiniBand an entry holds a LID's static port and its group, and a group has its own number.
 * Group 0 stays empty; where another manager uses it, it becomes GROUPS_MAX. On Omni-Path an entry
 * holds only the group, and the wire counts groups from 0.
 */
#pragma once

#include "ib/attr_adaptive.h"
#include "ib/port_groups.h"

enum adaptive_table { ADAPTIVE_GROUPS, ADAPTIVE_ENTRIES, ADAPTIVE_TABLES };

enum { ADAPTIVE_BLOCKS_MAX = 4096 };

/* How much of one switch's tables is in force. */
struct adaptive_form {
	enum dialect dialect;
	node_id node;
	lid_t top; /* the highest LID that has an entry */
	unsigned group_top, subgroups;
};

/* Where a switch has its settings: ARInfo, or SwitchInfo. */
uint16_t adaptive_settings_attribute(enum dialect dialect);
/* `settings` may be NULL. */
bool adaptive_is_on(enum dialect dialect, const uint8_t *settings);
struct adaptive_form adaptive_form_of(enum dialect dialect, node_id node, const uint8_t *settings,
				      lid_t linear_top);

uint16_t adaptive_attribute(enum dialect dialect, enum adaptive_table table);
enum adaptive_table adaptive_table_of(uint16_t attribute);
unsigned adaptive_lids_per_block(enum dialect dialect);
/* For tables with no subgroups. */
unsigned adaptive_block_of_group(enum dialect dialect, unsigned group);
unsigned adaptive_block_count(const struct adaptive_form *form, enum adaptive_table table);

void adaptive_encode(const struct adaptive_form *form, enum adaptive_table table, unsigned block,
		     const struct routes *routes, uint8_t *data);

enum adaptive_finding {
	FOUND_AS_ENCODED,
	FOUND_LEFTOVERS, /* it holds something beyond the top */
	FOUND_FOREIGN, /* the routes have its ports, but cannot tell how the switch picks them */
};

/*
 * The routes must cover the node and the top. Subgroups are added to what their group has, so drop
 * the switch's groups first.
 */
enum adaptive_finding adaptive_decode(const struct adaptive_form *form, enum adaptive_table table,
				      unsigned block, const uint8_t *data, struct routes *routes);
/* Whether what is in force of a block is as adaptive_encode() would have it. */
bool adaptive_matches(const struct adaptive_form *form, enum adaptive_table table, unsigned block,
		      const uint8_t *data, const struct routes *routes);
/* Gives `to` what `from` has in that block. */
void adaptive_copy_block(const struct adaptive_form *form, enum adaptive_table table,
			 unsigned block, const struct routes *from, struct routes *to);
