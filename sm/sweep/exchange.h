/*
 * exchange: reads and writes one attribute at a time, in either dialect.
 *
 * It finds the directed route and the M_Key, lets the dialect put neighbouring operations in one
 * SMP, and checks the reply's status and length. Every operation ends in exactly one of its type's
 * two calls, unless it is cancelled.
 */
#pragma once

#include <infiniband/umad_sm.h>
#include <mai.h>

#include "ib/fabric.h"
#include "sm/pipeline/pipeline.h"

struct sweep;
struct operation_type;

struct operation {
	const struct operation_type *type;
	port_id port; /* whom it concerns; port 0 for a switch as a whole */
	uint16_t attribute, size;
	/* With the attribute, where `struct device` files it. The dialect makes the modifier of
	 * these. */
	uint8_t index;
	uint16_t block;
	uint32_t value; /* for the type's own use */
	bool slow; /* it changes many tables at once */

	/* The exchange's own. */
	uint8_t guess, busy_replies;
	uint32_t next;
	uint64_t m_key; /* as last sent */
	uint8_t *data;
};

enum { STATUS_SILENT = -1, STATUS_UNSENT = -2, STATUS_SHORT = -3 };

struct operation_type {
	bool set;
	bool probe; /* goes out of the port, to whatever is there */
	bool alone; /* nothing else is in flight to the device meanwhile */
	/* Asked just before each attempt. Optional; an operation that has it travels by itself. */
	bool (*needed)(struct sweep *sweep, const struct operation *operation);
	/* Makes a Set's data when it is sent. Without it, the data is that given to exchange_add().
	 */
	void (*fill)(struct sweep *sweep, const struct operation *operation, uint8_t *data);
	/* Called when the first attempt has gone unanswered. Optional. */
	void (*delayed)(struct sweep *sweep, const struct operation *operation);
	void (*answered)(struct sweep *sweep, const struct operation *operation,
			 const uint8_t *data);
	/* `status` is the device's refusal, or one of those above. Optional. */
	void (*failed)(struct sweep *sweep, const struct operation *operation, int status);
};

struct exchange;

struct exchange *exchange_new(struct sweep *sweep, IBhandle_t channel);
void exchange_free(struct exchange *exchange);
/* Call it again when the policy changes. */
void exchange_configure(struct exchange *exchange);

/* `data`, which may be NULL, is copied and kept with the operation. */
void exchange_add(struct sweep *sweep, struct operation operation, const void *data);
/* Returns the time by which to call it again. */
uint64_t exchange_step(struct exchange *exchange, uint64_t now);
bool exchange_is_idle(const struct exchange *exchange);
void exchange_cancel(struct exchange *exchange);
struct pipeline_totals exchange_totals(const struct exchange *exchange);
