/*
 * sm_info: the SMInfo attribute, and the mark by which one maism knows another.
 *
 * The mark sits in bytes 26 to 39, which are padding in both dialects. It is sent only in answers,
 * so a manager that echoes a request never seems to bear it.
 */
#pragma once

#include <mai.h>

#include "sm/ha/ha.h"

enum { SM_INFO_ROOM = 40, PRIORITY_MAX = 15 };

enum sm_control {
	SM_HANDOVER = 1,
	SM_ACKNOWLEDGE,
	SM_DISABLE,
	SM_GO_STANDBY,
	SM_DISCOVER,
};

/* All that decides an election. */
struct candidate {
	struct sm_info info; /* with its true state */
	uint8_t version; /* of its replication protocol; 0 if it is not maism */
	uint64_t standing; /* how new its state is */
	bool yielded; /* it handed over on request, and ranks below all who did not */
	bool knows_tenants;
	bool lacks_partitions; /* a maism that says that its policy declares none */
};

bool candidate_outranks(const struct candidate *a, const struct candidate *b);
/* Why `a` outranks `b`, to follow "it has". */
const char *candidate_advantage(const struct candidate *a, const struct candidate *b);

/* False if the SMP is too short. */
bool candidate_read(enum dialect dialect, const Mai_t *mad, struct candidate *candidate);
/* Turns a request into its answer. Other managers than maism read the state as `shown`. */
void candidate_answer(enum dialect dialect, const struct candidate *candidate, enum sm_state shown,
		      uint16_t status, Mai_t *mad);
