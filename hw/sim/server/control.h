/*
 * control: the commands of `sim ctl`.
 *
 * A command is a list of words. Its row in a table says what each word must be, and all are checked
 * before anything changes. The result is JSON.
 */
#pragma once

#include <glib.h>
#include <jansson.h>

#include "hw/sim/sim.h"

struct hosts;

struct control {
	struct sim *sim;
	const struct fabric *fabric; /* as it was at the start */
	struct hosts *hosts;
	GHashTable *noises; /* a struct sim_noise for each node that was given some */
};

/*
 * Leaves JSON or the reason for failure in `*reply`, to g_free(). Returns 0, -EINVAL for wrong
 * usage, or -ENOENT for what the fabric does not allow.
 */
int control_run(const struct control *control, char **words, char **reply);
/* A line or two for each command, to g_free(). */
char *control_help(void);

/* The rest is for the files that hold the commands. */

enum { ARGUMENTS_MAX = 5, DEFAULT_PACKET_BYTES = 256 };

union argument {
	node_id node;
	port_id port;
	uint64_t number, duration;
	double share;
	bool on;
	const char *text;
	struct link_rate rate;
	enum counter counter;
	uint8_t gid[16];
};

struct order {
	const struct control *control;
	struct sim *sim;
	const struct fabric
		*now; /* as it was when the command came; NULL if that names no device */
	union argument arguments[ARGUMENTS_MAX]; /* those left out are zeros */
	unsigned count;
	struct error err;
};

struct sim_command {
	const char *name; /* one word or two */
	const char *arguments; /* their kinds, as in "PORT COUNTER [NUMBER]" */
	const char *summary;
	/* Returns the result, json_null() if it has none, or NULL after order_refuse(). */
	json_t *(*run)(struct order *order);
};

/* An empty row ends each. */
extern const struct sim_command sim_fault_commands[], sim_report_commands[], sim_vport_commands[],
	sim_adaptive_commands[];

/* What became of a data packet. */
json_t *order_send(struct order *order, const struct sim_packet *packet);
/* The folder of a host or a virtual machine, and its number for the preload library. */
json_t *order_host(struct order *order, node_id node);
/* An endpoint's GUID, LID and P_Keys. */
json_t *order_describe(struct order *order, port_id endpoint);
/* The argument with this index; if it was left out, the first P_Key of `port`. */
uint16_t order_pkey(const struct order *order, port_id port, unsigned index);
json_t *order_refuse(struct order *order, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
