/*
 * paths: the cables that packets between some hosts may take, by every way that the switches allow.
 *
 * Each LID is counted by itself, so that a change of routes costs only the LIDs that it touches.
 */
#pragma once

#include "sm/pm/history/chart.h"

enum use { UNUSED, RECEIVES, SENDS };

struct paths {
	const GArray *own; /* port_id: the hosts' ports, and any others that always count */
	bool *is_own;
	int32_t *counts; /* by port: the LIDs for which packets leave there */
	GArray *lids; /* the hosts', when they were last counted */
	/* The rest is private. */
	GArray *sources;
	bool *counted; /* by LID */
	uint32_t *visits, visit;
	node_id *stack;
};

/* Every chart must have the indexes of `fabric`. */
struct paths *paths_new(const struct fabric *fabric, const GArray *own);
void paths_free(struct paths *paths);

/* Counts the hosts' LIDs that are not counted yet; with `afresh`, all. */
void paths_count(struct paths *paths, struct chart chart, bool afresh);
/* Takes a LID out, by the chart in which it was counted. False if it was not in. */
bool paths_withdraw(struct paths *paths, struct chart chart, lid_t lid);
enum use paths_use(const struct paths *paths, const struct fabric *fabric, port_id port);
