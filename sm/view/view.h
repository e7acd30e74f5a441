/*
 * view: a fabric, drawn for people and for other programs.
 *
 * Descriptions are clean text already, and each format escapes its own syntax on top of that.
 */
#pragma once

#include <stdio.h>

#include "ib/fabric.h"
#include "sm/core/control.h"

struct readings;
struct vports;

struct view {
	const struct fabric *fabric;
	const struct readings *readings; /* may be NULL */
	/* Where nothing is measured: by port, the load that routes would give, from 0 to 1. Or
	 * NULL. */
	const float *planned_load;
	const struct vports *vports; /* may be NULL */
};

struct view_format {
	const char *name;
	void (*write)(const struct view *view, FILE *out);
	bool shows_load;
};

#define VIEW_FORMAT_NAMES "ibnetdiscover, json, dot, slurm or html"

/* NULL if there is none of that name. */
const struct view_format *view_format_find(const char *name);

void view_write_json(const struct view *view, FILE *out);
void view_write_dot(const struct view *view, FILE *out);
void view_write_slurm(const struct view *view, FILE *out);
void view_write_html(const struct view *view, FILE *out);

/*
 * By node: 0 for a host, 1 for a leaf, and one more for each cable away from the leaves. A switch
 * with only a few hosts is no leaf. Free with g_free().
 */
uint32_t *view_levels(const struct fabric *fabric);
/* "adapter", "switch", "router" or "aggregation_node". */
const char *view_node_type(const struct node *node);

/* "topology" and "trace". They read only what is published. */
extern const struct control_command view_commands[];
