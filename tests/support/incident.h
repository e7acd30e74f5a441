/* incident: what the tests of accidents at a site have in common. */
#pragma once

#include "sm/core/json.h"
#include "tests/support/managers.h"
#include "tests/support/policies.h"
#include "tests/support/traffic.h"

/* A master on host 0 that keeps its state on disk. The fabric need not end up sound. */
struct testbed_daemon *incident_start(struct testbed *bed, const char *policy);
/* Kills it, and starts another in its place. */
struct testbed_daemon *incident_restart(struct testbed_daemon *master, const char *policy);
/* Every device loses power, and with it all that it was told. */
void incident_power_cut(struct testbed *bed);
/* Fails the test unless the command is carried out in full, or is refused for that reason. */
void incident_order(struct testbed_daemon *master, const char *command, const char *arguments);
void incident_refused(struct testbed_daemon *master, const char *command, const char *arguments,
		      const char *why);
/* A field of a port's PortInfo, as the device holds it. */
uint64_t incident_port_field(struct testbed *bed, const char *port, uint32_t field);
/* The texts of the open problems of one kind, a line each. Free with g_free(). */
char *incident_problems(struct testbed_daemon *daemon, const char *kind);

#define ck_assert_problem(daemon, kind, part)                                                      \
	do {                                                                                       \
		g_autofree char *_texts = incident_problems(daemon, kind);                         \
		ck_assert_contains(_texts, part);                                                  \
	} while (0)
