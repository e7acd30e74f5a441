/*
 * drains: the cables and switches that an operator has taken out of the routes. They are kept in
 * the ledger with their neighbours, by which a replacement is recognised.
 */
#pragma once

#include "sm/sweep/socket_name.h"
#include "sm/sweep/state.h"

GArray *drains_new(void);
void drains_load(struct sweep *sweep);

/* `port` is one end of a cable, or port 0 for a whole switch. */
void drains_add(struct sweep *sweep, port_id port);
/* By either end of a cable. False if that is not drained. */
bool drains_remove(struct sweep *sweep, const struct socket_name *name);

void drains_recognise_replacements(struct sweep *sweep);
/* Sets `avoid`, which is indexed by port, for what is drained, or for what one drain would cover.
 */
void drains_mark(const struct sweep *sweep, bool *avoid);
void drain_mark_one(const struct fabric *fabric, port_id port, bool *avoid);
/* Appends an object for each drain. */
void drains_describe(const struct sweep *sweep, json_t *held);
/* "switch spine1", or the cable's name. Free it with g_free(). */
char *drain_name(const struct fabric *fabric, port_id port);
