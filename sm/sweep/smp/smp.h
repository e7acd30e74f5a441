/*
 * smp: reads and writes one block of an attribute at a time, in either dialect.
 *
 * The exchange finds the directed route and the M_Key, lets the dialect put neighbouring operations
 * in one SMP, and checks the reply's status and length. Every operation ends in exactly one of its
 * type's two calls, unless it is cancelled. It knows nothing of plans: how long to wait for a
 * device is the agenda's word.
 */
#pragma once

#include <mai.h>

#include "sm/pipeline/pipeline.h"
#include "sm/pipeline/smp_request.h"
#include "sm/sweep/model/model.h"

struct exchange;
struct operation_type;
struct sweep_dialect;

struct operation {
	const struct operation_type *type;
	void *owner; /* as given to exchange_add() */
	port_id port; /* whom it concerns; port 0 for a switch as a whole */
	/* Where it is cached. The dialect makes the modifier of `index` and `block`. */
	uint16_t attribute, size, block;
	uint8_t index;
	bool slow; /* it changes many tables at once */
	port_id expected; /* for a probe: a port that claims to be the far end, or 0 */
	uint32_t value; /* for the type's own use */
	node_id node; /* the port's, filled in by table_at() and exchange_add() */

	/* The exchange's own. */
	uint8_t guess, busy_replies, turns_missed;
	bool was_sent;
	uint32_t next;
	uint64_t m_key; /* as last sent */
	uint8_t *data;
};

enum {
	STATUS_SILENT = -1,
	STATUS_UNSENT = -2,
	STATUS_SHORT = -3,
	STATUS_PUT_OFF = -4, /* it was sent, but a repair could not wait. That blames nobody */
	STATUS_WITHDRAWN = -5, /* it gave way to a repair before it was ever sent */
};

struct operation_type {
	bool set;
	bool probe; /* goes out of the port, to whatever is there */
	bool by_lid; /* a Get that follows the forwarding tables to an end port, and back */
	bool urgent; /* a Get that does not wait behind what is queued for the device */
	bool alone; /* nothing else is in flight to the device meanwhile */
	/* Asked just before each attempt. Optional; an operation that has it travels by itself. */
	bool (*needed)(struct model *model, const struct operation *operation);
	/* Makes a Set's data when it is sent. Without it, exchange_add() is given the data. */
	void (*fill)(struct model *model, const struct operation *operation, uint8_t *data);
	/* Called when the first attempt has gone unanswered, for the first in the SMP. Optional. */
	void (*delayed)(struct model *model, const struct operation *operation);
	void (*answered)(struct model *model, const struct operation *operation,
			 const uint8_t *data);
	/* `status` is the device's refusal, or one of those above. Optional. */
	void (*failed)(struct model *model, const struct operation *operation, int status);
};

/* exchange.c */

struct exchange *exchange_new(struct model *model, const struct sweep_dialect *dialect,
			      IBhandle_t channel);
void exchange_free(struct exchange *exchange);
/* Call it again when the policy changes. */
void exchange_configure(struct exchange *exchange);
/* `data`, which may be NULL, is copied and kept with the operation. */
void exchange_add(struct exchange *exchange, void *owner, struct operation operation,
		  const void *data);
/* Returns the time by which to call it again. */
uint64_t exchange_step(struct exchange *exchange, uint64_t now);
bool exchange_is_idle(const struct exchange *exchange);
/* More is queued than a repair should wait for. */
bool exchange_has_backlog(const struct exchange *exchange);
enum flow exchange_flow(const struct exchange *exchange);
/* The last to leave a Set unanswered since this was asked, or NO_NODE. */
node_id exchange_take_late_node(struct exchange *exchange);
/* Until it is idle, nothing more is sent, and no late reply is waited for. */
void exchange_yield(struct exchange *exchange);
void exchange_cancel(struct exchange *exchange);
struct pipeline_totals exchange_totals(const struct exchange *exchange);

/* operations.c */

/* A block that is cached under its port's number. */
struct operation table_at(const struct model *model, port_id port, uint16_t attribute,
			  unsigned block, unsigned size);
/* NodeInfo, PortInfo or SwitchInfo. */
struct operation info_at(const struct model *model, port_id port, uint16_t attribute,
			 const struct operation_type *type, uint32_t value);
/* An answered() call. */
void operation_cache(struct model *model, const struct operation *operation, const uint8_t *data);
/*
 * Caches the reply to a Set of SwitchInfo. False if the switch may have rebooted: the Set has put
 * back the top, whose loss is how that shows.
 */
bool operation_note_switch_set(struct model *model, const struct operation *operation,
			       const uint8_t *info);
/* A failed() call: says why, and has the device read before the next try. */
void operation_failed(struct model *model, const struct operation *operation, int status);

/*
 * Writes a block if it differs. If it is unknown and the port is Active it is read first, so that a
 * takeover writes only differences; one under DEVICE_ANY_PORT cannot be read. A failure keeps the
 * port from being activated in this pass.
 */
void table_ensure(struct exchange *exchange, struct operation place, const void *data);
/* Caches what the device holds, unless that is known. A failure has no consequence. */
void table_read(struct exchange *exchange, struct operation place);

/*
 * slices.c: reads that nothing should wait for. A slice has a few for each of a few nodes. One that
 * yields is sent again, so an answer may be taken twice.
 */

struct slices *slices_new(struct exchange *exchange);
void slices_free(struct slices *slices);
/* After exchange_cancel(), or between slices. */
void slices_clear(struct slices *slices);
/* For another node. Add all of one node's reads in a row. */
bool slices_have_room(const struct slices *slices);
void slices_add(struct slices *slices, void *owner, struct operation read);
/* Those of its reads that have not been sent. */
void slices_drop(struct slices *slices, node_id node);
/* False if nothing is left. Call slices_end() once the exchange is idle again. */
bool slices_send(struct slices *slices);
void slices_end(struct slices *slices);
/* Takes back the slice in flight, if there is one. */
void slices_yield(struct slices *slices);

/* m_keys.c: which M_Key a port may hold, and the rule that a key is stored before it is set. */

struct protection {
	uint64_t key;
	unsigned level, lease;
};

/* At the start of a term, and when the policy changes: records its key, recalls earlier ones. */
void m_keys_register(struct exchange *exchange);
/* Before ports are set up: sees whether the policy's key is on disk by now. */
bool m_keys_check_stored(struct exchange *exchange);
/* For this end port now. One that has a key keeps it until the policy's is on disk. */
struct protection m_key_wanted(const struct exchange *exchange, port_id port);
/* For a port of which nothing is known. */
uint64_t m_key_likely(const struct exchange *exchange);

/*
 * All that the sweep does differently on InfiniBand and on Omni-Path; dialect/ fills it in. The
 * layers decide what each device should hold, and when. Fields that both dialects have are reached
 * through ib/attr.h.
 */

/* One operation, as it goes on the wire. */
struct smp_part {
	uint16_t attribute, size;
	uint32_t modifier;
	const uint8_t *data; /* NULL in a Get, until unpack() points it into the reply */
};

enum { SMP_PARTS_MAX = 64 };

/* What a dialect needs to set a port up. */
struct writer {
	struct model *model;
	struct fabric *fabric;
	struct exchange *exchange;
	const struct sweep_dialect *dialect;
	const struct intent *intent;
};

struct sweep_dialect {
	/* Defaults, as lifetime codes. */
	uint8_t switch_lifetime, hoq_lifetime, host_hoq_lifetime;

	/* A block of the multicast table holds this many masks, each for so many ports. */
	uint8_t mlids_per_block, ports_per_mask;
	lid_t first_mlid; /* on the wire */
	uint32_t multicast_top_capability; /* 0 if every switch has that top */

	/* The attribute modifier for a single port or block. */
	uint32_t (*modifier)(const struct model *model, const struct operation *operation);

	/*
	 * Operations of one method on one device share an SMP while their sizes, each padded to 8
	 * bytes and with `part_overhead` added, fit in `batch_room`; 0 if they never do. These two
	 * are called for two parts or more. pack() sets the request's attribute, modifier and data
	 * size, and writes the data. If unpack() finds anything amiss, each part is sent again by
	 * itself.
	 */
	uint16_t batch_room, part_overhead;
	void (*pack)(const struct smp_part *parts, unsigned count, struct smp_request *request,
		     uint8_t *data);
	bool (*unpack)(struct smp_part *parts, unsigned count, const uint8_t *data, unsigned size);

	/*
	 * These change a copy of what the device holds into what it should hold, after the shared
	 * fields have been put in. The first is for a port with a link; the second is optional.
	 */
	void (*want_port_info)(const struct writer *writer, port_id port, uint8_t *info);
	void (*want_switch_info)(uint8_t *info);
	/* Sets the fields that must not be echoed to "no change". Both states are 0 already. */
	void (*prepare_port_set)(uint8_t *info);

	/* The first step for a port that is being set up. Optional. */
	void (*begin_port)(struct writer *writer, port_id port);
	/* Its VL maps, arbitration and buffers, by table_ensure(). */
	void (*configure_vls)(struct writer *writer, port_id port);
	const struct lane_dialect *lanes; /* see lane_maps.h */
	/* An Armed port for which this is false is read again first. Optional. */
	bool (*may_activate)(const uint8_t *info);
	/* Reads, by table_read(), what only the SA needs. Optional. */
	void (*take_inventory)(struct writer *writer, port_id port);
	const uint16_t *port_tables; /* for model_new() */
	uint16_t smp_pkey; /* without which no SMP is let into the fabric; 0 if none is needed */
	bool arms_with_settings; /* one Set may give a port its settings and arm it */
	bool has_alias_guids;
	bool always_reregisters; /* hosts obey ClientReregister without announcing that they do */
};

uint8_t link_hoq_lifetime(const struct writer *writer, port_id port);
