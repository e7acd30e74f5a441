/* traffic: judges a simulated fabric by the packets that get through it. */
#pragma once

#include "tests/support/testbed.h"

/*
 * Among the nodes that node 0 is cabled to: every link is Active, and each host reaches each LID.
 * Returns 0, or says what is wrong.
 */
int traffic_check_unicast(struct testbed *bed, struct error *err);
/* Each of those hosts is in the broadcast group, and gets the others' packets exactly once. */
int traffic_check_broadcast(struct testbed *bed, struct error *err);
/* Whether a packet with this P_Key gets from one host, by its number, to another. */
bool traffic_reaches(struct testbed *bed, node_id from, node_id to, uint16_t pkey);
/* How many pairs of hosts that are cabled to node 0 cannot reach each other now. */
unsigned traffic_count_lost_pairs(struct testbed *bed);
/* How many paths between hosts cross this port's cable. */
unsigned traffic_count_paths(struct testbed *bed, port_id port);

uint64_t traffic_count_sets(struct testbed *bed, uint16_t attribute);
/* Prints the daemon's events and fails the test, unless the fabric settles and carries everything.
 */
void traffic_assert_sound(struct testbed_daemon *daemon);
