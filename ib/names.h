/* names: how nodes, ports and cables are called, by people and to people. */
#pragma once

#include "ib/fabric.h"

/* Returned by value, so that a name can be used inside a printf() call. */
struct name {
	char text[2 * (DESCRIPTION_SIZE + 32) + 8];
};

/* For data that has the GUID beside it: its description, or its GUID if that is empty. */
struct name node_bare_name(const struct fabric *fabric, node_id node);
/* For people: the same, and " (0xGUID)" if it has a namesake. */
struct name node_name(const struct fabric *fabric, node_id node);
/* Finds the nodes that share their description with another that is present. */
void names_mark_namesakes(struct fabric *fabric);
/* Without a managed switch's model: "MF0;Core:MCS8500/L07/U1" is "Core/L07". */
struct name node_short_name(const struct node *node);
/* The server that an adapter is in, by its description's first word. Empty if that is no name. */
struct name node_host_name(const struct node *node);
/*
 * What is left of a description when the ways to spell it are taken out, for comparing with a
 * cabling plan: "MF0;Core:MCS8500/L07/U1" is "core/l7".
 */
struct name node_plain_name(const struct node *node);
/* By its description, a switch on one of the boards of a director. */
bool node_is_board(const struct node *node);
/* "core" for the leaf board "core/l7" or the spine board "core/s2"; empty for any other node. */
struct name node_director_name(const struct node *node);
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
 * For what can take only one node: selection_find(), but it refuses several with their names.
 * `port` is the one that is named, or that a GUID or LID stands for on an adapter, or NO_PORT.
 */
int names_resolve(const struct fabric *fabric, const char *text, node_id *node, port_id *port,
		  struct error *err);
