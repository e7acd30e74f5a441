#include <poll.h>

#include "tests/mai/fixture.h"

static void assert_every_call_fails(IBhandle_t fd, Status_t expected)
{
	Mai_t mad = message(MAI_TYPE_EXTERNAL, header(SA, GET, 1));
	Filter_t filter = { 0 };
	MaiPortInfo_t info;
	MaiStats_t stats;
	uint32_t number = 0;
	uint16_t index;
	IBhandle_t fh;
	uint64_t tid;
	int descriptor;
	const Status_t results[] = {
		mai_close(fd),
		mai_filter_create(fd, &filter, 0),
		mai_filter_delete(fd, &filter, 0),
		mai_filter_hdelete(fd, 1),
		mai_filter_handle(fd, &filter, 0, &fh),
		mai_filter_once(fd, 0, MAI_TYPE_ANY, &fh, SA, 1),
		mai_alloc_tid(fd, SA, &tid),
		mai_send(fd, &mad),
		mai_stl_send(fd, &mad, &number),
		mai_request(fd, &mad, 1, 0),
		mai_recv(fd, &mad, MAI_RECV_FOREVER),
		mai_recv_batch(fd, &mad, 1, MAI_RECV_FOREVER, &number),
		mai_wait(&fd, 1, MAI_RECV_FOREVER, NULL),
		mai_wake(fd),
		mai_get_descriptor(fd, &descriptor),
		mai_get_stats(fd, &stats),
		mai_set_queue_limit(fd, 1),
		mai_get_stl_portinfo(fd, mad.data, 1),
		mai_port_info(fd, &info),
		mai_reattach(fd, NULL, 0),
		mai_pkey_index(fd, 0, &index),
	};

	for (size_t i = 0; i < G_N_ELEMENTS(results); i++)
		ck_assert_msg(results[i] == expected, "call %zu: %s", i,
			      mai_status_text(results[i]));
	ck_assert_uint_eq(mai_now(fd), 0);
}

START_TEST(nothing_works_before_init_or_after_shut_down)
{
	struct puppet *puppet;
	IBhandle_t fd;

	assert_every_call_fails(1, VSTATUS_UNINIT);
	mai_shut_down();
	puppet = start();
	fd = open_listener(0, MAI_TYPE_ANY, SA);
	puppet_deliver(puppet, header(SA, GET, 1), 0);
	finish(puppet);
	assert_every_call_fails(fd, VSTATUS_UNINIT);
	ck_assert_int_eq(mai_open(0, 0, 1, &fd), VSTATUS_UNINIT);

	puppet = start();
	open_channel();
	assert_every_call_fails(fd, VSTATUS_INVALID_HANDL);
	finish(puppet);
}
END_TEST

START_TEST(stale_and_invented_handles_are_errors)
{
	struct puppet *puppet = start();
	IBhandle_t stale = open_listener(0, MAI_TYPE_ANY, SA), fresh;
	const IBhandle_t invented[] = { 0, -1, 1, INTPTR_MAX, INTPTR_MIN, (IBhandle_t)puppet };

	puppet_deliver(puppet, header(SA, GET, 1), 0);
	assert_ok(mai_close(stale));
	fresh = open_channel();
	puppet_deliver(puppet, header(SA, GET, 2), 0);
	ck_assert_uint_eq(receive_all(fresh), 0);
	assert_every_call_fails(stale, VSTATUS_INVALID_HANDL);
	for (size_t i = 0; i < G_N_ELEMENTS(invented); i++)
		assert_every_call_fails(invented[i], VSTATUS_INVALID_HANDL);
	finish(puppet);
}
END_TEST

START_TEST(open_checks_against_the_hardware)
{
	struct puppet *puppet = start();
	IBhandle_t fd;

	ck_assert_int_eq(mai_open(2, 0, 1, &fd), VSTATUS_ILLPARM);
	ck_assert_int_eq(mai_open(0, MAI_MAX_DEV + 1, 1, &fd), VSTATUS_ILLPARM);
	ck_assert_int_eq(mai_open(0, 0, MAI_MAX_PORT + 1, &fd), VSTATUS_ILLPARM);
	ck_assert_int_eq(mai_open(0, 0, 1, NULL), VSTATUS_ILLPARM);
	ck_assert_int_eq(mai_open(0, 1, 1, &fd), VSTATUS_NODEV);
	ck_assert_int_eq(mai_open(0, 0, 0, &fd), VSTATUS_NODEV);
	ck_assert_int_eq(mai_open(0, 0, 3, &fd), VSTATUS_NODEV);
	ck_assert_uint_eq(puppet->open_ports, 0);
	for (unsigned i = 0; i < MAI_MAX_CHANNELS; i++)
		open_channel();
	ck_assert_int_eq(mai_open(0, 0, 2, &fd), VSTATUS_NORESOURCE);
	ck_assert_uint_eq(puppet->open_ports, 1);
	finish(puppet);
}
END_TEST

START_TEST(a_stalled_reader_loses_only_its_own)
{
	struct puppet *puppet = start();
	IBhandle_t stalled = open_listener(0, MAI_TYPE_ANY, SA);
	IBhandle_t lively = open_listener(0, MAI_TYPE_ANY, SA);
	const unsigned total = 2 * MAI_MAX_DATA_DEFAULT;
	MaiStats_t stats;
	Mai_t mad;

	for (unsigned tid = 0; tid < total; tid++) {
		puppet_deliver(puppet, header(SA, GET, tid), 0);
		ck_assert(!mai_recv(lively, &mad, 0) && mad.base.tid == tid);
	}
	stats = stats_of(stalled);
	ck_assert_uint_eq(stats.queued, MAI_MAX_QUEUED_DEFAULT);
	ck_assert(stats.most_queued == stats.queued && stats.received == stats.queued);
	ck_assert_uint_eq(stats.dropped, total - MAI_MAX_QUEUED_DEFAULT);
	ck_assert_uint_eq(stats_of(lively).dropped, 0);
	ck_assert(!mai_recv(stalled, &mad, 0) && mad.base.tid == 0);
	finish(puppet);
}
END_TEST

/* Once the reader has begun, a backlog is in two parts. */
START_TEST(the_limit_and_a_purge_cover_a_half_read_backlog)
{
	struct puppet *puppet = start();
	IBhandle_t fd = open_channel(), fh;
	Mai_t mad;

	assert_ok(mai_filter_mclass(fd, VFILTER_PURGE, MAI_TYPE_ANY, &fh, SA));
	assert_ok(mai_set_queue_limit(fd, 4));
	for (unsigned tid = 0; tid < 8; tid++) {
		puppet_deliver(puppet, header(SA, GET, tid), 0);
		if (tid == 3 || tid == 4)
			ck_assert(!mai_recv(fd, &mad, 0) && mad.base.tid == tid - 3);
	}
	ck_assert(stats_of(fd).queued == 4 && stats_of(fd).dropped == 2);
	assert_ok(mai_filter_hdelete(fd, fh));
	ck_assert(stats_of(fd).queued == 0 && mai_wait(&fd, 1, 0, NULL) == VSTATUS_TIMEOUT);
	finish(puppet);
}
END_TEST

START_TEST(queues_scale_to_the_fabric)
{
	struct puppet *puppet;
	IBhandle_t fd;

	mai_set_num_end_ports(3000);
	puppet = start();
	fd = open_listener(0, MAI_TYPE_ANY, SA);
	for (unsigned tid = 0; tid < 3001; tid++)
		puppet_deliver(puppet, header(SA, GET, tid), 0);
	ck_assert_uint_eq(receive_all(fd), 3000);
	ck_assert_int_eq(mai_set_queue_limit(fd, 0), VSTATUS_ILLPARM);
	assert_ok(mai_set_queue_limit(fd, 1));
	puppet_deliver(puppet, header(SA, GET, 1), 0);
	puppet_deliver(puppet, header(SA, GET, 2), 0);
	ck_assert_uint_eq(receive_all(fd), 1);
	finish(puppet);
}
END_TEST

/* Sizes and backlogs vary, so that the queue grows, moves its content and lends payloads. */
START_TEST(a_queue_keeps_order_and_content)
{
	enum { LONGEST = 3000 };
	struct puppet *puppet = start();
	IBhandle_t fd = open_listener(0, MAI_TYPE_INTERNAL, SA);
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	uint8_t bytes[2 * LONGEST];
	unsigned sent = 0, received = 0;

	for (size_t i = 0; i < sizeof(bytes); i++)
		bytes[i] = g_rand_int(random);
	while (sent < 5000) {
		Mai_t mad = message(MAI_TYPE_INTERNAL, header(SA, GET, sent));

		if (sent == received || (sent - received < 100 && g_rand_boolean(random))) {
			mad.active |= MAI_ACT_PAYLOAD;
			mad.payload = bytes + sent++ % LONGEST;
			mad.payload_size = mad.base.amod = g_rand_int_range(random, 0, LONGEST);
			assert_ok(mai_send(fd, &mad));
			continue;
		}
		ck_assert_int_eq(mai_recv(fd, &mad, 0), VSTATUS_MAI_INTERNAL);
		ck_assert(mad.base.tid == received && mai_data_size(&mad) == mad.base.amod);
		ck_assert(!memcmp(mai_data(&mad), bytes + received++ % LONGEST, mad.base.amod));
	}
	ck_assert_uint_eq(puppet->posted->len, 0);
	finish(puppet);
}
END_TEST

START_TEST(the_lowest_index_wins_and_waiting_takes_nothing)
{
	struct puppet *puppet = start();
	IBhandle_t fds[] = { open_channel(), open_listener(0, MAI_TYPE_ANY, PM),
			     open_listener(0, MAI_TYPE_ANY, SA) };
	uint64_t before = hw_real_time(NULL);
	uint32_t index;
	Mai_t mad;

	ck_assert_int_eq(mai_recv_handles(fds, 3, 20000, &index, &mad), VSTATUS_TIMEOUT);
	ck_assert_uint_ge(hw_real_time(NULL) - before, 20000);
	puppet_deliver(puppet, header(SA, GET, 1), 0);
	puppet_deliver(puppet, header(PM, GET, 2), 0);
	ck_assert(!mai_wait(fds, 3, 0, &index) && index == 1);
	ck_assert_int_eq(mai_recv_handles((IBhandle_t[]){ fds[1], 5 }, 2, 0, &index, &mad),
			 VSTATUS_INVALID_HANDL);
	ck_assert(!mai_recv_handles(fds, 3, 0, &index, &mad) && index == 1 && mad.base.tid == 2);
	ck_assert(!mai_recv_handles(fds, 3, 0, &index, &mad) && index == 2 && mad.base.tid == 1);
	ck_assert_int_eq(mai_wait(fds, 3, 0, NULL), VSTATUS_TIMEOUT);
	assert_ok(mai_wake(fds[2]));
	ck_assert(!mai_wait(fds, 3, MAI_RECV_FOREVER, &index) && index == 2);
	ck_assert_int_eq(mai_wait(fds, 3, 1, NULL), VSTATUS_TIMEOUT);
	ck_assert_int_eq(mai_wait(fds, 0, 0, NULL), VSTATUS_ILLPARM);
	ck_assert_int_eq(mai_recv(fds[0], NULL, 0), VSTATUS_ILLPARM);
	finish(puppet);
}
END_TEST

static bool is_readable(int descriptor)
{
	return poll(&(struct pollfd){ .fd = descriptor, .events = POLLIN }, 1, 0) == 1;
}

START_TEST(the_descriptor_follows_the_queue)
{
	struct puppet *puppet = start();
	IBhandle_t fd = open_listener(0, MAI_TYPE_ANY, SA);
	int descriptor;

	puppet_deliver(puppet, header(SA, GET, 1), 0);
	assert_ok(mai_get_descriptor(fd, &descriptor));
	ck_assert(is_readable(descriptor) && receive_all(fd) == 1 && !is_readable(descriptor));
	puppet_deliver(puppet, header(SA, GET, 2), 0);
	ck_assert(is_readable(descriptor) && receive_all(fd) == 1 && !is_readable(descriptor));
	assert_ok(mai_wake(fd));
	ck_assert(is_readable(descriptor) && receive_all(fd) == 0 && !is_readable(descriptor));
	finish(puppet);
}
END_TEST

SUITE("mai channels", nothing_works_before_init_or_after_shut_down,
      stale_and_invented_handles_are_errors, open_checks_against_the_hardware,
      a_stalled_reader_loses_only_its_own, the_limit_and_a_purge_cover_a_half_read_backlog,
      queues_scale_to_the_fabric, a_queue_keeps_order_and_content,
      the_lowest_index_wins_and_waiting_takes_nothing, the_descriptor_follows_the_queue)
