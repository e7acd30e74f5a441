/*
 * survey: the other managers that a discovery found. The sweep publishes one before it
 * writes, and waits until the HA manager has judged it.
 */
#pragma once

#include "ib/fabric.h"
#include "ib/names.h"
#include "ib/smp.h"

/* A port, other than ours, that shows IsSM. */
struct rival {
	uint64_t port_guid, m_key;
	lid_t lid;
	struct smp_path path;
	struct name name;
};

struct survey {
	struct shared shared;
	uint64_t number; /* counts from 1 */
	uint64_t started; /* when the discovery began: nothing in it is older */
	bool link_up; /* our own, and something answers behind it */
	bool lacks_pkey; /* nothing can, since our port lacks the P_Key that SMPs need */
	lid_t own_lid, sm_lid; /* as our port holds them */
	/* What taking this fabric would destroy, if no policy was given. Empty if nothing. */
	char objection[256];
	struct name plane; /* a port that shows the fabric to be planarized; else empty */
	unsigned rival_count;
	struct rival rivals[];
};
