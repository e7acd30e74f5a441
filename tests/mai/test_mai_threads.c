#include <unistd.h>

#include "tests/mai/fixture.h"

enum { THREADS = 4, ROUNDS = 3000, STREAM = 20003 };

struct worker {
	pthread_t thread;
	struct puppet *puppet;
	IBhandle_t fds[2];
	Status_t status;
	uint32_t index;
	uint64_t tids[ROUNDS];
	atomic_bool stop;
};

static void launch(struct worker *worker, void *(*work)(void *))
{
	ck_assert(!pthread_create(&worker->thread, NULL, work, worker));
}

static Status_t outcome(struct worker *worker)
{
	worker->stop = true;
	pthread_join(worker->thread, NULL);
	return worker->status;
}

static void *receive_one(void *context)
{
	struct worker *worker = context;
	Mai_t mad;

	worker->status = mai_recv_handles(worker->fds, 2, MAI_RECV_FOREVER, &worker->index, &mad);
	return NULL;
}

START_TEST(a_blocked_receiver_wakes_for_any_handle_a_close_and_a_shut_down)
{
	struct puppet *puppet = start();
	struct worker workers[2] = { { .fds = { open_channel(),
						open_listener(0, MAI_TYPE_ANY, SA) } } };

	launch(workers, receive_one);
	usleep(20000);
	puppet_deliver(puppet, header(SA, GET, 1), 0);
	ck_assert(outcome(workers) == VSTATUS_OK && workers->index == 1);

	memcpy(workers[1].fds, workers[0].fds, sizeof(workers[0].fds));
	for (int i = 0; i < 2; i++)
		launch(&workers[i], receive_one);
	usleep(20000);
	assert_ok(mai_close(workers->fds[1]));
	for (int i = 0; i < 2; i++)
		ck_assert_int_eq(outcome(&workers[i]), VSTATUS_INVALID_HANDL);

	workers->fds[1] = open_channel();
	launch(workers, receive_one);
	usleep(20000);
	finish(puppet);
	ck_assert_int_eq(outcome(workers), VSTATUS_UNINIT);
}
END_TEST

static void *allocate_tids(void *context)
{
	struct worker *worker = context;

	for (unsigned i = 0; i < ROUNDS; i += 2) {
		worker->status |= mai_alloc_tid(worker->fds[0], SA, &worker->tids[i]);
		worker->tids[i + 1] = mai_increment_tid(worker->tids[i]);
	}
	return NULL;
}

static void *ask_and_wait(void *context)
{
	struct worker *worker = context;

	for (unsigned i = 0; i < ROUNDS && !worker->status; i++) {
		Mai_t mad = message(MAI_TYPE_EXTERNAL, header(PM, GET, 0));

		worker->status = mai_request(worker->fds[0], &mad, 1000, 0);
		worker->tids[i] = mad.base.tid;
		worker->status |= mai_recv(worker->fds[0], &mad, MAI_RECV_FOREVER);
		worker->status |= mad.base.tid != worker->tids[i];
	}
	return NULL;
}

START_TEST(tids_are_unique_and_each_reply_finds_its_thread)
{
	struct puppet *puppet = start();
	g_autofree struct worker *workers = g_new0(struct worker, THREADS);
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);

	puppet->echoes = true;
	for (int i = 0; i < THREADS; i++) {
		workers[i].fds[0] = open_channel();
		launch(&workers[i], i % 2 ? allocate_tids : ask_and_wait);
	}
	for (int i = 0; i < THREADS; i++) {
		assert_ok(outcome(&workers[i]));
		for (int round = 0; round < ROUNDS; round++)
			g_hash_table_add(seen,
					 GSIZE_TO_POINTER(MAI_MASK_TID(workers[i].tids[round])));
	}
	ck_assert_uint_eq(g_hash_table_size(seen), THREADS * ROUNDS);
	finish(puppet);
}
END_TEST

static void *return_each(void *context)
{
	struct worker *worker = context;
	Mai_t mad;

	while (mai_recv(worker->fds[0], &mad, MAI_RECV_FOREVER) == VSTATUS_MAI_INTERNAL) {
		mad.base.mclass = PM;
		mai_send(worker->fds[0], &mad);
	}
	return NULL;
}

/* Both threads sleep at every turn, so one lost wake-up would stop the game. */
START_TEST(no_wake_up_is_lost)
{
	struct puppet *puppet = start();
	struct worker partner = { .fds = { open_listener(0, MAI_TYPE_INTERNAL, SA) } };
	IBhandle_t fd = open_listener(0, MAI_TYPE_INTERNAL, PM);

	launch(&partner, return_each);
	for (unsigned i = 0; i < ROUNDS; i++) {
		Mai_t mad = message(MAI_TYPE_INTERNAL, header(SA, GET, i));

		if (mai_send(fd, &mad) || mai_wait(&fd, 1, SECONDS(30), NULL) ||
		    mai_recv(fd, &mad, 0) != VSTATUS_MAI_INTERNAL || mad.base.tid != i)
			ck_abort_msg("turn %u was lost", i);
	}
	assert_ok(mai_close(partner.fds[0]));
	outcome(&partner);
	finish(puppet);
}
END_TEST

static void *count_in_order(void *context)
{
	struct worker *worker = context;
	Mai_t mad;

	while (worker->index < STREAM && !mai_recv(worker->fds[0], &mad, SECONDS(30)) &&
	       mad.base.tid == worker->index)
		worker->index++;
	return NULL;
}

/* A fast stream is gathered into batches, and its last few MADs must not wait for more. */
START_TEST(a_stream_arrives_whole_and_in_order)
{
	struct puppet *puppet = start();
	struct worker reader = { .fds = { open_listener(0, MAI_TYPE_ANY, SA) } };

	assert_ok(mai_set_queue_limit(reader.fds[0], STREAM));
	launch(&reader, count_in_order);
	for (unsigned tid = 0; tid < STREAM; tid++) {
		puppet_deliver(puppet, header(SA, GET, tid), 0);
		if (tid % 1000 == 0)
			usleep(1000);
	}
	outcome(&reader);
	ck_assert_uint_eq(reader.index, STREAM);
	finish(puppet);
}
END_TEST

static void *flood(void *context)
{
	struct worker *worker = context;

	for (uint64_t tid = 0; !worker->stop; tid++)
		puppet_deliver(worker->puppet, header(SA, GET, tid % 8), 0);
	return NULL;
}

/* Whatever happens to the channel or to MAI meanwhile, each call returns. */
static void *come_and_go(void *context)
{
	struct worker *worker = context;

	while (!worker->stop) {
		Mai_t mad = message(MAI_TYPE_EXTERNAL, header(PM, GET, 0));
		IBhandle_t fd, fh = 0;
		MaiStats_t stats;
		int descriptor;

		if (mai_open(MAI_GSI_QP, 0, 1, &fd))
			continue;
		mai_filter_mclass(fd, VFILTER_PURGE, MAI_TYPE_ANY, &fh, SA);
		mai_filter_once(fd, VFILTER_ABSORB, MAI_TYPE_ANY, NULL, SA, 3);
		mai_get_descriptor(fd, &descriptor);
		mai_request(fd, &mad, 1000, 0);
		mai_recv(fd, &mad, 100);
		mai_filter_hdelete(fd, fh);
		mai_get_stats(fd, &stats);
		mai_reattach(fd, NULL, 0);
		mai_close(fd);
		worker->index++;
	}
	return NULL;
}

START_TEST(channels_and_devices_come_and_go_under_load)
{
	struct puppet *puppet = start();
	g_autofree struct worker *workers = g_new0(struct worker, THREADS);
	unsigned channels = 0;

	puppet->echoes = true;
	for (int i = 0; i < THREADS; i++) {
		workers[i].puppet = puppet;
		launch(&workers[i], i ? come_and_go : flood);
	}
	for (int round = 0; round < 20; round++) {
		usleep(10000);
		pthread_mutex_lock(&puppet->lock);
		if (puppet->sink.removed)
			puppet->sink.removed(puppet->sink.context);
		pthread_mutex_unlock(&puppet->lock);
		usleep(5000);
	}
	mai_shut_down();
	for (int i = 0; i < THREADS; i++) {
		outcome(&workers[i]);
		channels += workers[i].index;
	}
	ck_assert_uint_gt(channels, 0);
	finish(puppet);
}
END_TEST

SUITE("mai threads", a_blocked_receiver_wakes_for_any_handle_a_close_and_a_shut_down,
      tids_are_unique_and_each_reply_finds_its_thread, no_wake_up_is_lost,
      a_stream_arrives_whole_and_in_order, channels_and_devices_come_and_go_under_load)
