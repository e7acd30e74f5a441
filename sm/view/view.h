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
struct snapshot;
struct vports;

struct view {
	const struct fabric *fabric;
	const struct readings *readings; /* may be NULL */
	/* Where nothing is measured: by port, the load that routes would give, from 0 to 1. Or
	 * NULL. */
	const float *planned_load;
	const struct vports *vports; /* may be NULL */
	const char *const *hosts; /* the only ones that Slurm is told of; NULL for all */
	/* Whose fabric it is: a daemon's, with these two, or else that of a file or a generator. */
	struct subnet *subnet;
	const struct snapshot *snapshot;
	const char *source;
	const json_t *known; /* NULL, or the "cabling" and "poll" of a map that the reader has */
};

struct view_format {
	const char *name;
	void (*write)(const struct view *view, FILE *out);
	bool shows_load, takes_hosts;
};

#define VIEW_FORMAT_NAMES "ibnetdiscover, json, dot, slurm, slurm-block, slurm-yaml or html"

/* NULL if there is none of that name. */
const struct view_format *view_format_find(const char *name);

/* For `view.hosts`, from a host list. Free them with g_strfreev(). NULL if it is of no use. */
char **view_parse_hosts(const struct view_format *format, const char *list, struct error *err);

void view_write_json(const struct view *view, FILE *out);
void view_write_dot(const struct view *view, FILE *out);
void view_write_slurm(const struct view *view, FILE *out);
void view_write_slurm_blocks(const struct view *view, FILE *out);
void view_write_slurm_yaml(const struct view *view, FILE *out);
void view_write_html(const struct view *view, FILE *out);

/*
 * By node: 0 for a host, 1 for a leaf, and one more for each cable away from the leaves. A switch
 * with only a few hosts is no leaf. Free with g_free().
 */
uint32_t *view_levels(const struct fabric *fabric);
/* "adapter", "switch", "router" or "aggregation_node". */
const char *view_node_type(const struct node *node);

/* "topology", "map" and "trace". They read only what is published. */
extern const struct control_command view_commands[];
