/* query: one request to the PA while it is being answered. There is no I/O from here down. */
#pragma once

#include <glib.h>
#include <mai.h>

#include "sm/core/snapshot.h"
#include "sm/core/subnet.h"
#include "sm/pm/pa/images.h"
#include "sm/pm/pa/layout.h"

/* What lasts from one request to the next. Set `subnet`, and leave the rest zero. */
struct pa_state {
	struct subnet *subnet;
	struct images images;
	/* By node GUID: where clients cleared the counters of its ports, and those of their lanes.
	 */
	GHashTable *marks, *lane_marks;
};

void pa_state_clear(struct pa_state *state);
/*
 * Turns the header of a request into that of its reply, and returns all that follows it. `data` is
 * all that followed the request's. With images.wish set, the answer is "no image" for now.
 */
GByteArray *pa_answer(struct pa_state *state, Mad_t *header, const uint8_t *data, size_t size,
		      uint64_t now);

/* A group of ports: by the type of their node, or a virtual fabric, which is a partition. */
struct pa_group {
	const char *name;
	unsigned types; /* a bit for each enum node_type; 0 in a virtual fabric */
	uint16_t pkey; /* 0 for the virtual fabric that stands for VL15 */
};

struct pa_query {
	struct pa_state *state;
	const struct snapshot *snapshot; /* the present one */
	const uint8_t *request; /* as long as its attribute needs */
	uint64_t now;
	bool virtual_fabric; /* it is about those, and not about groups */
	const uint8_t *image_id; /* in the request, if it has one */
	const struct image *image; /* the latest, if it has none */
	const struct fabric *fabric; /* the image's */
	struct pa_group group;
	uint32_t channels; /* a virtual fabric's SCs */
	unsigned record_size;
	GByteArray *records;
};

/* Zeroed, and valid until the next is added. */
uint8_t *pa_add_record(struct pa_query *query);
/* Into PA_NAME_SIZE zeroed bytes, cut between characters to leave a NUL. */
void pa_write_name(uint8_t *field, const char *name);

/* groups.c */

/* These walk the groups or the virtual fabrics. `*at` starts as 0. False past the last. */
bool pa_next_group(const struct pa_query *query, unsigned *at, struct pa_group *group);
bool pa_next_virtual_fabric(const struct grants *grants, unsigned *at, struct pa_group *group);
bool pa_group_holds(const struct pa_query *query, port_id port);
lid_t pa_lid_of(const struct fabric *fabric, port_id port);
uint8_t pa_rate_code(uint32_t mbps);
enum pa_port_status pa_port_status(const struct image *image, port_id port);

/* lanes.c */

void pa_find_channels(struct pa_query *query);
/* A bit for each lane of the virtual fabric at a port. 0 if the image has only the whole port. */
unsigned pa_lanes(const struct pa_query *query, port_id port);
bool pa_shares_lanes(const struct pa_query *query, port_id port);
/* By enum counter, for the image's interval. Those that lanes have are of `lanes`, if any. */
void pa_rises(const struct pa_query *query, port_id port, unsigned lanes, uint64_t *rises);

/* scores.c */

enum pa_score {
	/* The categories, in the order of the wire. */
	PA_INTEGRITY,
	PA_CONGESTION,
	PA_SMA_CONGESTION,
	PA_BUBBLE,
	PA_SECURITY,
	PA_ROUTING,
	PA_CATEGORY_COUNT,
	PA_UTILIZATION = PA_CATEGORY_COUNT, /* per mille */
	PA_DISCARDS, /* per mille of the packets sent */
	PA_SENT_MBPS,
	PA_SENT_KPPS,
	PA_SCORE_COUNT
};

struct pa_scores {
	uint32_t of[PA_SCORE_COUNT];
};

/* For the interval that ended with the image: of the port, or of the virtual fabric's lanes there.
 */
struct pa_scores pa_score(const struct pa_query *query, port_id id, bool of_lanes);
uint32_t pa_threshold(enum pa_score category);
/* The weights and thresholds, into a PM configuration. */
void pa_write_scoring(uint8_t *config);
unsigned pa_lanes_down(const struct port *port);

/* Each of these answers one attribute, or its twin for virtual fabrics, and returns the status. */

uint16_t pa_list_groups(struct pa_query *query);
uint16_t pa_list_members(struct pa_query *query);
uint16_t pa_list_nodes(struct pa_query *query);
uint16_t pa_list_links(struct pa_query *query);
uint16_t pa_group_info(struct pa_query *query);
uint16_t pa_vf_info(struct pa_query *query);
uint16_t pa_image_info(struct pa_query *query);
uint16_t pa_focus(struct pa_query *query);
uint16_t pa_focus_multiselect(struct pa_query *query);
uint16_t pa_port_counters(struct pa_query *query);
uint16_t pa_clear_port(struct pa_query *query);
uint16_t pa_clear_all(struct pa_query *query);
