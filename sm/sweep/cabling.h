/*
 * cabling: turns what probes find into the model's nodes and cables.
 *
 * A cable to a node that is known already counts only when nothing contradicts it: a switch must
 * see the same cable from its own end, and a host port must have left its old one. What stays
 * contradicted is a duplicate GUID.
 */
#pragma once

#include "sm/sweep/state.h"

/* Our own device's NodeInfo. */
void cabling_found_self(struct sweep *sweep, const uint8_t *node_info);
/* The NodeInfo that came back through `port`. */
void cabling_found(struct sweep *sweep, port_id port, const uint8_t *node_info, uint64_t m_key);
/* The port's cable, if it has one, no longer leads where it did. */
void cabling_cut(struct sweep *sweep, port_id port, const char *why);

/* These are for when a look has no request left. The first returns true if it has made new ones. */
bool cabling_settle_claims(struct sweep *sweep);
/* Removes the nodes that are out of reach. */
void cabling_prune(struct sweep *sweep);
/* Takes out what was found but could not be read, and reports the links that lead nowhere. */
void cabling_drop_unread(struct sweep *sweep);
