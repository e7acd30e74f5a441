/* What the files of the simulator share of adaptive routing. All of it runs with the lock held. */
#pragma once

#include "hw/sim/adaptive.h"
#include "hw/sim/model.h"
#include "ib/attr_adaptive.h"

/* A table in wire format. It grows as it is used. */
struct sim_blocks {
	uint8_t *bytes;
	uint32_t size;
};

struct sim_adaptive {
	bool unable;
	unsigned group_room; /* 0 for the usual */
	unsigned quirks; /* a bit for each */
	/* A reboot clears the rest. Omni-Path has its settings in SwitchInfo. */
	uint8_t info[ADAPTIVE_BLOCK_SIZE];
	uint8_t private_mode;
	struct sim_blocks groups, entries;
};

/* What a switch's tables say of one LID. */
struct sim_choices {
	unsigned port; /* the static one, or NO_ROUTE */
	unsigned count; /* of the group's ports */
	uint8_t group[PORT_NUMBER_MAX + 1];
	uint32_t sls; /* packets on these may take any of them, unless they must keep their order */
	bool recovers; /* all packets do when the static port is down */
	bool reorders_all; /* even those that must keep their order */
	const char *fault; /* what a real switch might choke on */
};

static inline bool has_adaptive_quirk(const struct sim_adaptive *adaptive,
				      enum adaptive_quirk quirk)
{
	return adaptive->quirks >> quirk & 1;
}

/* choices.c */

void sim_adaptive_reset(struct sim *sim, node_id node);
/* Whether a switch looks at its adaptive tables. */
bool sim_adapts(const struct sim *sim, node_id node);
void sim_choices(const struct sim *sim, node_id node, lid_t lid, struct sim_choices *choices);
/*
 * Serves `count` blocks of such a table, which holds `blank` at power-on. Each entry of `width`
 * bytes is a LID's, or with 0 may concern any LID.
 */
void sim_adaptive_blocks(struct sma_request *request, struct sim_blocks *table, uint32_t block,
			 unsigned count, uint8_t blank, unsigned width);
/* For the watch: counts a fault in what a switch may do with these LIDs. */
void sim_choices_check(struct sim *sim, node_id node, lid_t first, lid_t end);

/* mellanox_adaptive.c */

sma_handler sim_adaptive_info, sim_adaptive_groups, sim_adaptive_lft, sim_private_info;
bool sim_mellanox_is_able(const struct sim *sim, node_id id);
void sim_mellanox_reset(struct sim *sim, node_id id);
void sim_mellanox_choices(const struct sim *sim, node_id node, lid_t lid,
			  struct sim_choices *choices);
/* A block of the plain table, which shares the switch with the adaptive one. */
uint16_t sim_mellanox_plain_block(struct sma_request *request);
/* The SLs on which a port takes packets in any order. */
uint16_t sim_reordered_sls(const struct sim *sim, port_id port);

/* omnipath_adaptive.c */

sma_handler sim_opa_port_groups, sim_opa_group_forwarding;
void sim_opa_adaptive_reset(struct sim *sim, node_id node);
void sim_opa_choices(const struct sim *sim, node_id node, lid_t lid, struct sim_choices *choices);
/* Before a Set(SwitchInfo) is taken. Returns a status. */
uint16_t sim_opa_check_adaptive(struct sma_request *request);
