/* What MAI's suites share. Check gives each test a process of its own. */
#pragma once

#include <errno.h>
#include <infiniband/umad_types.h>

#include "ib/base/time.h"
#include "tests/support/puppet.h"
#include "tests/support/suite.h"

#define assert_ok(call) ck_assert_int_eq(call, VSTATUS_OK)

enum {
	SA = UMAD_CLASS_SUBN_ADM,
	PM = UMAD_CLASS_PERF_MGMT,
	GET = UMAD_METHOD_GET,
	SET = UMAD_METHOD_SET,
	RESPONSE = UMAD_METHOD_GET_RESP,
};

static inline struct puppet *start(void)
{
	struct puppet *puppet = puppet_new();

	mai_init();
	assert_ok(mai_add_backend(&puppet->backend));
	return puppet;
}

static inline void finish(struct puppet *puppet)
{
	mai_shut_down();
	ck_assert_uint_eq(puppet->open_ports, 0);
	puppet_free(puppet);
}

static inline IBhandle_t open_channel(void)
{
	IBhandle_t fd;

	assert_ok(mai_open(MAI_GSI_QP, 0, 1, &fd));
	return fd;
}

static inline IBhandle_t open_listener(uint32_t flags, int type, uint8_t mclass)
{
	IBhandle_t fd = open_channel();

	assert_ok(mai_filter_mclass(fd, flags, type, NULL, mclass));
	return fd;
}

static inline Mad_t header(uint8_t mclass, uint8_t method, uint64_t tid)
{
	return (Mad_t){ .bversion = 1,
			.mclass = mclass,
			.cversion = mclass == SA ? 2 : 1,
			.method = method,
			.tid = tid };
}

/* An empty MAD for LID 7. */
static inline Mai_t message(int type, Mad_t base)
{
	return (Mai_t){ .active = MAI_ACT_TYPE | MAI_ACT_BASE | MAI_ACT_ADDRINFO | MAI_ACT_DATASIZE,
			.type = type,
			.addrInfo.dlid = 7,
			.base = base };
}

static inline MaiStats_t stats_of(IBhandle_t fd)
{
	MaiStats_t stats;

	assert_ok(mai_get_stats(fd, &stats));
	return stats;
}

/* Empties the queue, and returns how much was in it. */
static inline unsigned receive_all(IBhandle_t fd)
{
	unsigned count = 0;
	Mai_t mad;

	while (mai_recv(fd, &mad, MAI_RECV_NOWAIT) != VSTATUS_TIMEOUT)
		ck_assert_uint_lt(count++, 1 << 20);
	return count;
}
