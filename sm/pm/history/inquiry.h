/* inquiry: a command that is answered from history, on the store's reading thread. */
#pragma once

#include "sm/core/control.h"
#include "sm/pm/history/recorder.h"
#include "sm/pm/history/usage.h"
#include "sm/policy/policy.h"

struct inquiry {
	const json_t *arguments;
	uint64_t since, until; /* `until` is NEVER if it was not given */
	uint64_t now;
	const struct policy *policy;
	struct journal *journal;
	json_t *given; /* what the command has gathered already, or NULL */
	struct archive *archive;
	/* Why there is no answer. */
	int failure;
	struct error err;
};

/* Returns the result, or NULL after inquiry_refuse(). */
typedef json_t *inquiry_answer(struct inquiry *inquiry);

/* On the PM's thread. It takes over `given`, and ends the call, now or later. */
void inquiry_begin(struct subnet *subnet, struct recorder *recorder, struct control_call *call,
		   inquiry_answer *answer, json_t *given);

/* Returns NULL. */
void *inquiry_refuse(struct inquiry *inquiry, int code, const char *format, ...)
	G_GNUC_PRINTF(3, 4);
/* Of port_id: what the argument of that name stands for. These two refuse, and return NULL. */
GArray *inquiry_ports(struct inquiry *inquiry, const char *argument);
struct usage *inquiry_usage(struct inquiry *inquiry, const GArray *own, uint64_t since,
			    uint64_t until);
/* Those of the ports that are in `shown`, as a list of names. */
json_t *inquiry_hosts_json(const struct inquiry *inquiry, const GArray *ports, const bool *shown);
/* In seconds since 1970. */
json_t *json_time(uint64_t time);

/* The commands; docs/reference/api.md has their arguments. */
inquiry_answer answer_history, answer_report, answer_top, answer_events;

/* Whether an event, as JSON, is about one of the ports, or about what their paths used then. */
bool event_bears_on(const json_t *event, const struct fabric *fabric, const struct usage *usage,
		    const GArray *own);
