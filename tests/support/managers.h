/* managers: what the tests of elections and failover have in common. */
#pragma once

#include "tests/support/suite.h"
#include "tests/support/tamperer.h"
#include "tests/support/testbed.h"

/* On "fattree2:4", hosts on three different leaves. */
enum { FIRST_HOST = 0, MIDDLE_HOST = 3, LAST_HOST = 7 };

#define for_each_dialect(it) for (enum dialect it = 0; (it) < DIALECT_COUNT; (it)++)

struct testbed *managers_bed(enum dialect dialect);
/* Starts a daemon and lets the fabric settle. `policy` may be NULL. */
struct testbed_daemon *managers_add(struct testbed *bed, node_id host, unsigned priority,
				    const char *policy);
/* Makes every other maism look like another kind of manager to the daemon that is given it. */
struct tamperer *managers_unmarker(struct tamperer *place);
uint64_t managers_guid(const struct testbed *bed, node_id host);
/* The Sets that have reached devices: of one attribute, or with 0 of all but SMInfo. */
uint64_t managers_count_sets(struct testbed *bed, uint16_t attribute);
/* Every port's LID, to compare with g_bytes_equal(). */
GBytes *managers_lids(struct testbed *bed);
/* Its status as compact JSON. Free with g_free(). */
char *managers_status(struct testbed_daemon *daemon);

#define ck_assert_role(daemon, expected)                                                           \
	ck_assert_msg((daemon)->subnet->role == (expected), "the role is %d:\n%.3000s",            \
		      (daemon)->subnet->role, testbed_events(daemon))

#define ck_assert_status(daemon, part)                                                             \
	do {                                                                                       \
		g_autofree char *_status = managers_status(daemon);                                \
		ck_assert_msg(strstr(_status, part), "no %s in %.3000s", part, _status);           \
	} while (0)

#define ck_assert_sound(bed)                                                                       \
	do {                                                                                       \
		struct error _err;                                                                 \
		ck_assert_msg(testbed_settle(bed), "the fabric did not settle");                   \
		ck_assert_msg(testbed_check_fabric(bed, &_err) == 0, "%s", _err.text);             \
	} while (0)

/* For fuzzing: a master and its standby, made once for each dialect and freed at exit. */
struct testbed_daemon *managers_lasting(enum dialect dialect, bool second);
