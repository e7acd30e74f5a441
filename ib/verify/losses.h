/* losses: follows the tables to learn which packets never arrive, and why. Private to ib/verify. */
#pragma once

#include "ib/verify/switch_map.h"

/* What is lost on the way to one LID. */
struct lid_losses {
	uint32_t count, between_switches;
	struct lost_path example;
};

/* Says of each switch whether packets from it arrive. */
enum fate { FATE_UNKNOWN, FATE_PENDING, FATE_ARRIVES, FATE_LOST };

/* Fills `fates`, by switch; those outside the LID's part may stay unknown. */
void losses_trace(const struct switch_map *map, lid_t lid, bool hosts_only, uint8_t *fates,
		  struct lid_losses *losses);
/* Why a switch's static port does not deliver, where a walk has ended. */
enum loss_cause losses_cause_at(const struct switch_map *map, uint32_t s, lid_t lid);
/* Whether the next loss, from switch `from`, would be kept as the example. */
bool losses_wants_example(const struct switch_map *map, lid_t lid, uint32_t from,
			  const struct lid_losses *losses);
/* One more, for a packet from switch `from` that goes wrong at switch `at`. */
void losses_add(const struct switch_map *map, lid_t lid, uint32_t from, uint32_t at,
		enum loss_cause cause, struct lid_losses *losses);
/* `losses` is by LID. */
void losses_report(const struct switch_map *map, const struct fabric *fabric,
		   const struct lid_losses *losses, struct verdict *verdict);

/* All of that, for every LID. */
void losses_find(const struct switch_map *map, const struct fabric *fabric, unsigned threads,
		 struct verdict *verdict);
