/* guests: virtual ports on a testbed, judged by what the simulated adapters hold and carry. */
#pragma once

#include "tests/support/incident.h"

#define VPORTS_ON "subnet: {virtual_ports: true}\n"

/* Machine `n` has this GUID. Policies write it as 0xaa0n. */
#define MACHINE(n) (UINT64_C(0xaa00) + (n))

enum { SHARED_LID, OWN_LID };

/* "fattree2:4", with IPoIB and the watch for credit loops. */
struct testbed *guests_bed(void);
/* On a host, by its number. */
port_id guests_add(struct testbed *bed, node_id host, uint64_t guid, bool own_lid);
struct sim_port_facts guests_facts(struct testbed *bed, port_id endpoint);
bool guests_is_up(struct testbed *bed, port_id endpoint);
/* Its entry for that partition, or 0. */
uint16_t guests_key(struct testbed *bed, port_id endpoint, uint16_t pkey);
/* Whether a packet with a GRH gets from one endpoint to just the other. */
bool guests_reach(struct testbed *bed, port_id from, port_id to, uint16_t pkey);
struct sim_stats guests_stats(struct testbed *bed);

#define ck_assert_up(daemon, endpoint)                                                             \
	ck_assert_msg(testbed_run_until((daemon)->bed, guests_is_up((daemon)->bed, endpoint),      \
					SECONDS(25)),                                              \
		      "%s is not up; last refusal: %s\n%.2500s", #endpoint,                        \
		      guests_stats((daemon)->bed).last_refusal, testbed_events(daemon))
