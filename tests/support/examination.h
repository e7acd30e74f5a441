/* examination: the doctor on a testbed, and twins of what it reads. */
#pragma once

#include "ib/attr.h"
#include "ib/smp.h"
#include "sm/doctor/doctor.h"
#include "tests/support/tamperer.h"
#include "tests/support/testbed.h"

/* All zeros examines from node 0, with no keys. */
struct examination {
	node_id host;
	const char *keys; /* the text of a keys file */
	struct tamperer *tamperer;
	void (*change_ops)(struct hw_ops *ops);
	bool disguise;
	const char *out; /* where the twin is saved */
};

/* Returns the report. `how` may be NULL. */
json_t *examine(struct testbed *bed, const struct examination *how);
/* A belief in it, by name. */
json_t *belief_in(const json_t *report, const char *name);
const char *verdict_on(const json_t *report, const char *name);

/* Examines, saves and loads. */
struct twin *twin_of(struct testbed *bed, bool disguise);
/* The twin must outlive it, and all of it must fit. */
struct testbed *testbed_on_twin(const struct twin *twin, const struct sim_options *options);

/*
 * Two planes that a cable joins. Each is a switch, "plane1" or "plane2", with a port for each of
 * the hosts "a" and "b". Host "c", with one plane, is on an ordinary switch that is cabled to
 * "plane1".
 */
enum planarized_signs { SIGN_HIERARCHY = 1, SIGN_SHARED_GUIDS = 2 };
struct twin *planarized_twin(unsigned signs);
