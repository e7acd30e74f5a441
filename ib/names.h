/* names: how nodes, ports and cables are called, by people and to people. */
#pragma once

#include "ib/fabric.h"

/* Returned by value, so that a name can be used inside a printf() call. */
struct name {
	char text[2 * (DESCRIPTION_SIZE + 16) + 8];
};

/* Its description, or its GUID if that is empty. */
struct name node_name(const struct fabric *fabric, node_id node);
/*
 * What is left of a description when the ways to spell it are taken out, for comparing with a
 * cabling plan: "MF0;Core:MCS8500/L07/U1" is "core/l7".
 */
struct name node_plain_name(const struct node *node);
/* By its description, a switch on one of the boards of a director. */
bool node_is_board(const struct node *node);
/* Both ends of this port's cable are such switches, in one director. */
bool port_joins_boards(const struct fabric *fabric, port_id port);
/* "leaf1[7]" */
struct name port_name(const struct fabric *fabric, port_id port);
/* "leaf1[7] <-> spine2[3]", or the port alone if it has no cable. */
struct name cable_name(const struct fabric *fabric, port_id port);
/* "1 switch", "2 switches". */
struct name counted(uint64_t count, const char *one, const char *many);
/* "6 switches, 8 host ports, 16 cables" */
struct name size_in_words(struct fabric_size size);

/*
 * Finds a node that is present by description (or its first word), node or port GUID, or LID, and
 * a port of it if "[7]", ":7" or "/7" follows. `port` is then that port; otherwise the one that
 * the GUID or LID names on an adapter, or else NO_PORT. An ambiguous name is refused with its
 * candidates.
 */
int names_resolve(const struct fabric *fabric, const char *text, node_id *node, port_id *port,
		  struct error *err);
