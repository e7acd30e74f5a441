#include <infiniband/umad_types.h>

#include "hw/sim/server/rmpp.h"
#include "tests/support/suite.h"

enum { TYPE_DATA = 1, TYPE_ACK, TYPE_STOP, FLAG_FIRST = 2, FLAG_LAST = 4 };

static struct umad_rmpp_packet *packet_of(const struct sim_message *message)
{
	return (struct umad_rmpp_packet *)message->mad;
}

static struct sim_message *whole_message(uint8_t base_version, uint8_t class, size_t length)
{
	struct sim_message *message =
		message_like(&(struct sim_message){ .address.lid = 3 }, length);

	for (size_t i = offsetof(struct umad_rmpp_packet, data); i < length; i++)
		((uint8_t *)message->mad)[i] = i % 251;
	packet_of(message)->mad_hdr =
		(struct umad_hdr){ base_version, class, .method = 0x92, .tid = htobe64(length) };
	rmpp_stamp(message);
	return message;
}

/* One module splits and another joins, each taking the other for its program. */
static unsigned carry(struct sim_message *message)
{
	const size_t length = message->length;
	g_autofree uint8_t *expected = g_memdup2(message->mad, length);
	g_autofree struct sim_message *joined = NULL;
	struct rmpp splitter = { 0 }, joiner = { 0 };
	GQueue segments = G_QUEUE_INIT, acks = G_QUEUE_INIT;
	unsigned count = 0;

	rmpp_to_program(&splitter, message, &segments);
	ck_assert_uint_eq(segments.length, 1);
	while (segments.length || acks.length) {
		bool data = segments.length;
		g_autofree struct sim_message *next = g_queue_pop_head(data ? &segments : &acks);

		count += data;
		ck_assert_uint_eq(packet_of(next)->mad_hdr.method, data ? 0x92 : 0x12);
		if (data)
			joined = rmpp_from_program(&joiner, next, &acks);
		else
			ck_assert(!rmpp_from_program(&splitter, next, &segments));
	}
	ck_assert_msg(joined && joined->length == length && !memcmp(joined->mad, expected, length),
		      "a message of %zu bytes changed", length);
	ck_assert(!splitter.transfers.length && !joiner.transfers.length);
	return count;
}

START_TEST(messages_survive_splitting_and_joining)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	ck_assert_uint_eq(carry(whole_message(1, UMAD_CLASS_SUBN_ADM, 56)), 1);
	ck_assert_uint_eq(carry(whole_message(1, UMAD_CLASS_SUBN_ADM, 256)), 1);
	ck_assert_uint_eq(carry(whole_message(1, UMAD_CLASS_SUBN_ADM, 257)), 2);
	ck_assert_uint_eq(carry(whole_message(1, UMAD_CLASS_SUBN_ADM, 56 + 200 * 200)), 200);
	ck_assert_uint_eq(carry(whole_message(0x80, UMAD_CLASS_SUBN_ADM, 56 + 3 * 1992)), 3);
	ck_assert_uint_eq(carry(whole_message(0x80, 0x32, 40 + 3 * 2008 + 1)), 4);
	for (int i = 0; i < 40; i++)
		carry(whole_message(i % 2 ? 1 : 0x80, i % 3 ? UMAD_CLASS_SUBN_ADM : 0x32,
				    g_rand_int_range(random, 56, 30000)));
}
END_TEST

START_TEST(the_first_segment_counts_every_class_header)
{
	g_autofree struct sim_message *message = whole_message(1, UMAD_CLASS_SUBN_ADM, 56 + 450);
	const struct umad_rmpp_hdr *header = &packet_of(message)->rmpp_hdr;

	ck_assert_uint_eq(be32toh(header->paylen_newwin), 450 + 3 * 20);
	ck_assert(header->rmpp_type == TYPE_DATA && be32toh(header->seg_num) == 1);
	ck_assert_uint_eq(header->rmpp_rtime_flags, UMAD_RMPP_FLAG_ACTIVE | FLAG_FIRST);
}
END_TEST

START_TEST(gaps_stops_and_abandoned_transfers_leave_nothing_behind)
{
	g_autofree struct sim_message *packet = whole_message(1, UMAD_CLASS_SUBN_ADM, 256);
	struct umad_rmpp_hdr *header = &packet_of(packet)->rmpp_hdr;
	GQueue outbox = G_QUEUE_INIT;
	struct rmpp rmpp = { 0 };

	header->rmpp_rtime_flags = UMAD_RMPP_FLAG_ACTIVE | FLAG_FIRST;
	ck_assert(!rmpp_from_program(&rmpp, packet, &outbox));
	header->rmpp_rtime_flags = UMAD_RMPP_FLAG_ACTIVE | FLAG_LAST;
	header->seg_num = htobe32(3);
	ck_assert(!rmpp_from_program(&rmpp, packet, &outbox));
	ck_assert_uint_eq(be32toh(packet_of(g_queue_peek_tail(&outbox))->rmpp_hdr.seg_num), 1);
	header->rmpp_type = TYPE_STOP;
	ck_assert(!rmpp_from_program(&rmpp, packet, &outbox) && !rmpp.transfers.length);

	for (size_t i = 0; i <= RMPP_TRANSFERS_MAX; i++)
		rmpp_to_program(&rmpp, whole_message(1, UMAD_CLASS_SUBN_ADM, 300 + i), &outbox);
	ck_assert_uint_eq(rmpp.transfers.length, RMPP_TRANSFERS_MAX);
	rmpp_clear(&rmpp);
	g_queue_clear_full(&outbox, g_free);
}
END_TEST

SUITE("rmpp", messages_survive_splitting_and_joining, the_first_segment_counts_every_class_header,
      gaps_stops_and_abandoned_transfers_leave_nothing_behind)
