#include <errno.h>
#include <infiniband/umad_sm.h>

#include "ib/base/time.h"
#include "ib/wire.h"
#include "sm/pipeline/pipeline.h"
#include "sm/pipeline/smp_request.h"
#include "tests/support/puppet.h"
#include "tests/support/suite.h"

enum { REQUESTS_MAX = 512, WINDOW = 16, ATTEMPTS = 4 };

#define TIMEOUT MILLISECONDS(200)

struct rig {
	struct puppet *puppet;
	struct pipeline *pipeline;
	unsigned sent;
	struct request sent_requests[REQUESTS_MAX];
	unsigned answered, failed;
	uint64_t m_key;
};

static bool build(void *owner, const struct request *request, Mai_t *mad)
{
	struct rig *rig = owner;

	rig->sent_requests[rig->sent++] = *request;
	smp_request_build(DIALECT_INFINIBAND,
			  &(struct smp_request){ .path = &(struct smp_path){ 0 },
						 .m_key = rig->m_key,
						 .method = request->kind ?: UMAD_METHOD_GET },
			  mad);
	return true;
}

static void done(void *owner, const struct request *request, const Mai_t *reply)
{
	struct rig *rig = owner;

	(void)request;
	++*(reply ? &rig->answered : &rig->failed);
}

static struct rig *rig_new(void)
{
	static const struct pipeline_owner calls = { .build = build, .done = done };
	struct rig *rig = g_new0(struct rig, 1);
	MaiPortInfo_t port;
	IBhandle_t channel;

	mai_init();
	rig->puppet = puppet_new();
	ck_assert_int_eq(
		mai_attach(&(MaiPortSpec_t){ .backend = &rig->puppet->backend }, &port, NULL, 0),
		VSTATUS_OK);
	ck_assert_int_eq(mai_open(MAI_SMI_QP, port.dev, port.port, &channel), VSTATUS_OK);
	rig->pipeline = pipeline_new(
		channel, &(struct pipeline_limits){ WINDOW, 2, TIMEOUT, ATTEMPTS }, &calls, rig);
	return rig;
}

static void rig_free(struct rig *rig)
{
	pipeline_free(rig->pipeline);
	mai_shut_down();
	puppet_free(rig->puppet);
	g_free(rig);
}

static void step(struct rig *rig)
{
	while (!pipeline_step(rig->pipeline, rig->puppet->now))
		continue;
}

static void add(struct rig *rig, struct request request, unsigned count)
{
	while (count--)
		pipeline_add(rig->pipeline, request);
	step(rig);
}

static uint64_t tid_of(const struct rig *rig, unsigned index)
{
	return field_get(puppet_posted(rig->puppet, index)->data, FIELD(8, 0, 64));
}

static uint64_t wait_of(const struct rig *rig, unsigned index)
{
	return puppet_posted(rig->puppet, index)->timeout;
}

/* Answers the MAD that was sent at that place in the order, or gives it back as timed out. */
static void end(struct rig *rig, unsigned index, bool answered)
{
	Mad_t header = { .bversion = 1,
			 .mclass = UMAD_CLASS_SUBN_DIRECTED_ROUTE,
			 .cversion = 1,
			 .method = answered ? UMAD_METHOD_GET_RESP : UMAD_METHOD_GET,
			 .tid = tid_of(rig, index) };

	rig->puppet->now += 100;
	puppet_deliver(rig->puppet, header, answered ? 0 : ETIMEDOUT);
	step(rig);
}

START_TEST(two_to_a_target_and_a_window_for_all)
{
	struct rig *rig = rig_new();

	add(rig, (struct request){ .target = 0 }, 5);
	ck_assert_uint_eq(rig->sent, 2);
	for (uint32_t target = 1; target < 40; target++)
		add(rig, (struct request){ .target = target }, 1);
	ck_assert_uint_eq(rig->sent, WINDOW);
	for (unsigned index = 0; index < rig->sent; index++)
		end(rig, index, true);
	ck_assert_uint_eq(rig->answered, 44);
	ck_assert(pipeline_is_idle(rig->pipeline));
	rig_free(rig);
}
END_TEST

START_TEST(one_that_goes_alone_has_its_target_to_itself)
{
	struct rig *rig = rig_new();

	add(rig, (struct request){ 0 }, 1);
	add(rig, (struct request){ .alone = true }, 1);
	add(rig, (struct request){ 0 }, 2);
	ck_assert_uint_eq(rig->sent, 1);
	end(rig, 0, true);
	ck_assert_uint_eq(rig->sent, 2);
	end(rig, 1, true);
	ck_assert_uint_eq(rig->sent, 4);
	rig_free(rig);
}
END_TEST

static void time_out(struct rig *rig, unsigned index)
{
	rig->puppet->now += wait_of(rig, index);
	end(rig, index, false);
}

/* Its first request has shown that the fabric is quick. */
static struct rig *quick_rig(void)
{
	struct rig *rig = rig_new();

	add(rig, (struct request){ 0 }, 1);
	ck_assert_uint_eq(wait_of(rig, 0), TIMEOUT);
	end(rig, 0, true);
	return rig;
}

START_TEST(a_late_reply_counts_once)
{
	struct rig *rig = rig_new();

	add(rig, (struct request){ 0 }, 1);
	end(rig, 0, false);
	ck_assert_uint_eq(tid_of(rig, 1), tid_of(rig, 0));
	end(rig, 0, true);
	ck_assert_uint_eq(rig->answered, 1);
	end(rig, 1, true);
	ck_assert_uint_eq(rig->answered, 1);
	rig_free(rig);
}
END_TEST

START_TEST(new_contents_get_a_new_tid)
{
	struct rig *rig = rig_new();

	add(rig, (struct request){ 0 }, 1);
	rig->m_key++;
	end(rig, 0, false);
	end(rig, 0, true);
	ck_assert_uint_eq(rig->answered, 0);
	end(rig, 1, true);
	ck_assert_uint_eq(rig->answered, 1);
	rig_free(rig);
}
END_TEST

START_TEST(no_policy_makes_a_first_wait_short)
{
	struct rig *rig = quick_rig();

	pipeline_set_limits(rig->pipeline,
			    &(struct pipeline_limits){ WINDOW, 2, MILLISECONDS(1), ATTEMPTS });
	add(rig, (struct request){ 0 }, 1);
	add(rig, (struct request){ .kind = UMAD_METHOD_SET }, 1);
	ck_assert_uint_eq(wait_of(rig, 1), MILLISECONDS(35));
	ck_assert_uint_eq(wait_of(rig, 2), MILLISECONDS(60));
	rig_free(rig);
}
END_TEST

START_TEST(short_first_waits_cost_no_patience)
{
	struct rig *rig = quick_rig();
	uint64_t began = rig->puppet->now;

	add(rig, (struct request){ 0 }, 1);
	for (unsigned index = 1; !rig->failed; index++)
		time_out(rig, index);
	ck_assert_uint_ge(rig->puppet->now - began, ATTEMPTS * TIMEOUT);
	rig_free(rig);
}
END_TEST

START_TEST(a_slow_target_gets_longer_waits_and_the_others_do_not)
{
	struct rig *rig = quick_rig();

	add(rig, (struct request){ 0 }, 1);
	time_out(rig, 1);
	time_out(rig, 2);
	rig->puppet->now += MILLISECONDS(115);
	end(rig, 1, true);
	add(rig, (struct request){ 0 }, 1);
	ck_assert_uint_ge(wait_of(rig, 4), 3 * MILLISECONDS(220));
	for (uint32_t target = 1; target < WINDOW; target++)
		add(rig, (struct request){ .target = target }, 1);
	ck_assert_uint_eq(wait_of(rig, 3 + WINDOW), MILLISECONDS(35));
	rig_free(rig);
}
END_TEST

START_TEST(a_silent_target_fails_its_whole_queue)
{
	struct rig *rig = rig_new();

	add(rig, (struct request){ 0 }, 100);
	for (unsigned index = 0; index < rig->sent; index++)
		end(rig, index, false);
	ck_assert_uint_eq(rig->failed, 100);
	ck_assert_uint_eq(rig->sent, 2 * ATTEMPTS);
	rig_free(rig);
}
END_TEST

START_TEST(a_failure_that_the_kernel_hides_ends_too)
{
	struct rig *rig = rig_new();

	add(rig, (struct request){ 0 }, 1);
	while (!pipeline_is_idle(rig->pipeline)) {
		rig->puppet->now = pipeline_step(rig->pipeline, rig->puppet->now);
		step(rig);
	}
	ck_assert_uint_eq(rig->failed, 1);
	ck_assert_uint_gt(rig->sent, 1);
	ck_assert_uint_ne(tid_of(rig, 1), tid_of(rig, 0));
	rig_free(rig);
}
END_TEST

START_TEST(timeouts_follow_the_round_trip_and_loss_narrows_the_window)
{
	struct rig *rig = quick_rig();

	add(rig, (struct request){ 0 }, 1);
	ck_assert_uint_eq(wait_of(rig, 1), MILLISECONDS(35));
	time_out(rig, 1);
	end(rig, 2, true);
	for (uint32_t target = 0; target < WINDOW; target++)
		add(rig, (struct request){ .target = target }, 1);
	ck_assert_uint_eq(rig->sent, 3 + WINDOW / 2);
	rig_free(rig);
}
END_TEST

START_TEST(overdue_requests_leave_the_window_before_they_are_sent_again)
{
	struct rig *rig = quick_rig();

	for (uint32_t target = 0; target < 3 * WINDOW; target++)
		add(rig, (struct request){ .target = target }, 1);
	for (unsigned round = 0; round < 3; round++) {
		ck_assert_uint_eq(rig->sent, 1 + MIN(round + 1, 2) * WINDOW);
		rig->puppet->now += MILLISECONDS(10);
		step(rig);
	}
	rig_free(rig);
}
END_TEST

START_TEST(a_long_queue_goes_ahead_of_many_short_ones)
{
	enum { LONG = 30, SHORT = 200 };
	struct rig *rig = rig_new();

	for (unsigned i = 0; i < LONG; i++)
		pipeline_add(rig->pipeline, (struct request){ .target = 0 });
	for (uint32_t target = 1; target <= SHORT; target++)
		pipeline_add(rig->pipeline, (struct request){ .target = target });
	step(rig);
	unsigned early = 0;

	for (unsigned index = 0; index < rig->sent; index++) {
		early += index < SHORT && !rig->sent_requests[index].target;
		end(rig, index, true);
	}
	ck_assert_uint_eq(rig->answered, LONG + SHORT);
	ck_assert_uint_ge(early, LONG / 2);
	rig_free(rig);
}
END_TEST

START_TEST(a_closed_window_stays_closed_through_a_retry)
{
	struct rig *rig = rig_new();

	add(rig, (struct request){ 0 }, 1);
	pipeline_set_limits(rig->pipeline, &(struct pipeline_limits){ 0, 2, TIMEOUT, ATTEMPTS });
	add(rig, (struct request){ .target = 1 }, 3);
	rig->puppet->now += TIMEOUT;
	end(rig, 0, false);
	end(rig, 1, true);
	ck_assert_uint_eq(rig->answered, 1);
	ck_assert_uint_eq(rig->sent, 2);
	rig_free(rig);
}
END_TEST

SUITE("pipeline", a_closed_window_stays_closed_through_a_retry,
      two_to_a_target_and_a_window_for_all, one_that_goes_alone_has_its_target_to_itself,
      a_late_reply_counts_once, new_contents_get_a_new_tid, no_policy_makes_a_first_wait_short,
      short_first_waits_cost_no_patience, a_slow_target_gets_longer_waits_and_the_others_do_not,
      a_silent_target_fails_its_whole_queue, a_failure_that_the_kernel_hides_ends_too,
      timeouts_follow_the_round_trip_and_loss_narrows_the_window,
      overdue_requests_leave_the_window_before_they_are_sent_again,
      a_long_queue_goes_ahead_of_many_short_ones)
