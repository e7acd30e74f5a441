#include <infiniband/umad_sm.h>

#include "tests/mai/fixture.h"

enum { STL = 0x80, RMPP_FLAGS = offsetof(struct umad_rmpp_hdr, rmpp_rtime_flags) };

static const struct hw_mad *last_posted(const struct puppet *puppet)
{
	return puppet_posted(puppet, puppet->posted->len - 1);
}

START_TEST(a_request_goes_out_in_wire_order_and_padded)
{
	static const uint8_t expected[PUPPET_MAD_SIZE] = { 1,  4,  1,  2,  3,  4,  5,	6,  7,
							   8,  9,  10, 11, 12, 13, 14,	15, 16,
							   17, 18, 19, 20, 21, 22, 0xee };
	struct puppet *puppet = start();
	IBhandle_t fd = open_channel();
	Mai_t mad =
		message(MAI_TYPE_EXTERNAL, (Mad_t){ 1, PM, 1, SET, 0x0304, 5, 6, 0x0708090a0b0c0d0e,
						    0x0f10, 0x1112, 0x13141516 });
	const struct hw_mad *out;

	memset(mad.data, 0xee, sizeof(mad.data));
	mad.datasize = 1;
	mad.addrInfo.sl = 3;
	assert_ok(mai_send(fd, &mad));
	out = last_posted(puppet);
	ck_assert_uint_eq(out->length, sizeof(expected));
	ck_assert_mem_eq(out->data, expected, sizeof(expected));
	ck_assert(out->timeout == MAI_DEFAULT_SEND_TIMEOUT && !out->retries);
	ck_assert(out->address.lid == 7 && out->address.sl == 3 && out->address.qp == 1);
	ck_assert(out->address.qkey == UMAD_QKEY && !out->address.has_grh);
	ck_assert_uint_eq(stats_of(fd).sent, 1);
	finish(puppet);
}
END_TEST

START_TEST(a_reply_goes_back_the_way_that_its_request_came)
{
	struct puppet *puppet = start();
	IBhandle_t fd = open_listener(0, MAI_TYPE_EXTERNAL, SA);
	uint8_t wire[PUPPET_MAD_SIZE] = { [MAD_BASEHDR_SIZE + 100] = 42 };
	const struct hw_address from = { 9, 77, 0x1234, 2,
					 5, 1,	true,	{ { 0xfe, 0x80, 3 }, 0xabcde, 1, 2, 3 } };
	const struct hw_address *to;
	Mai_t mad;

	puppet->pkeys[2] = 0x8005;
	puppet->now = 555;
	puppet_write_header(wire, header(SA, GET, 0x1122334455667788));
	puppet_deliver_mad(puppet, &(struct hw_mad){ wire, sizeof(wire), .address = from });
	assert_ok(mai_recv(fd, &mad, 0));
	ck_assert(mad.addrInfo.slid == 9 && mad.addrInfo.pkey == 0x8005 && mad.intime == 555);
	ck_assert(mad.dev == 0 && mad.port == 1 && mad.qp == 1 && mai_now(fd) == 555);
	ck_assert(mad.datasize == IB_MAD_PAYLOAD_SIZE && mad.data[100] == 42);
	mad.base.method = RESPONSE;
	assert_ok(mai_send(fd, &mad));
	wire[offsetof(struct umad_hdr, method)] = RESPONSE;
	ck_assert_mem_eq(last_posted(puppet)->data, wire, sizeof(wire));
	ck_assert_uint_eq(last_posted(puppet)->timeout, 0);
	to = &last_posted(puppet)->address;
	ck_assert(to->lid == 9 && to->qp == 77 && to->pkey_index == 2 && to->sl == 5);
	ck_assert(to->path_bits == 1 && to->has_grh && to->grh.flow_label == 0xabcde);
	ck_assert(to->grh.gid_index == 1 && to->grh.hop_limit == 2 && to->grh.traffic_class == 3);
	ck_assert_mem_eq(to->grh.gid, from.grh.gid, sizeof(from.grh.gid));
	finish(puppet);
}
END_TEST

START_TEST(lengths_are_explicit_and_checked)
{
	struct puppet *puppet = start();
	IBhandle_t fd = open_channel();
	Mai_t mad = message(MAI_TYPE_EXTERNAL, header(PM, GET, 1));

	mad.datasize = IB_MAD_PAYLOAD_SIZE + 1;
	ck_assert_int_eq(mai_send(fd, &mad), VSTATUS_ILLPARM);
	mad.datasize = -1;
	ck_assert_int_eq(mai_send(fd, &mad), VSTATUS_ILLPARM);
	mad.base.bversion = mad.base.cversion = STL;
	assert_ok(mai_stl_send(fd, &mad, &(uint32_t){ 301 }));
	ck_assert_uint_eq(last_posted(puppet)->length, 328);
	assert_ok(mai_send_stl_timeout(fd, &mad, &(uint32_t){ 8 }, 5));
	ck_assert(last_posted(puppet)->length == 40 && last_posted(puppet)->timeout == 5);
	ck_assert_int_eq(mai_stl_send(fd, &mad, &(uint32_t){ STL_MAD_PAYLOAD_SIZE + 1 }),
			 VSTATUS_ILLPARM);
	mad.active ^= MAI_ACT_DATASIZE | MAI_ACT_DATA;
	mad.datasize = 0;
	assert_ok(mai_send(fd, &mad));
	ck_assert_uint_eq(last_posted(puppet)->length, STL_MAX_MAD_DATA);
	ck_assert_uint_eq(stats_of(fd).send_failures, 2);
	finish(puppet);
}
END_TEST

START_TEST(a_senseless_mad_is_refused)
{
	struct puppet *puppet = start();
	IBhandle_t fd = open_channel();
	Mai_t mads[6];

	for (size_t i = 0; i < G_N_ELEMENTS(mads); i++)
		mads[i] = message(MAI_TYPE_EXTERNAL, header(PM, GET, 1));
	mads[0].type = MAI_TYPE_ERROR;
	mads[1].active &= ~MAI_ACT_BASE;
	mads[2].addrInfo.dlid = 0;
	mads[3].active |= MAI_ACT_QP;
	mads[3].qp = 2;
	mads[4].active |= MAI_ACT_PAYLOAD;
	mads[5].active |= MAI_ACT_DEV;
	mads[5].dev = -1;
	for (size_t i = 0; i < G_N_ELEMENTS(mads); i++)
		ck_assert_msg(mai_send(fd, &mads[i]) == VSTATUS_ILLPARM, "MAD %zu", i);
	ck_assert_int_eq(mai_send(fd, NULL), VSTATUS_ILLPARM);
	mads[5].dev = 9;
	ck_assert_int_eq(mai_send(fd, &mads[5]), VSTATUS_NODEV);
	mads[0] = message(MAI_TYPE_EXTERNAL, header(PM, RESPONSE, 1));
	ck_assert_int_eq(mai_request(fd, mads, 1, 0), VSTATUS_ILLPARM);
	mads[0].base.method = GET;
	ck_assert_int_eq(mai_request(fd, mads, 0, 0), VSTATUS_ILLPARM);
	ck_assert_uint_eq(puppet->posted->len, 0);
	finish(puppet);
}
END_TEST

START_TEST(long_messages_cross_whole)
{
	enum { LENGTH = 100001 };
	struct puppet *puppet = start();
	IBhandle_t fd = open_listener(0, MAI_TYPE_ANY, SA);
	g_autofree uint8_t *bytes = g_malloc(LENGTH);
	Mai_t mad = message(MAI_TYPE_EXTERNAL, header(SA, 0x92, 1)), mads[2];
	uint32_t count;

	for (size_t i = 0; i < LENGTH; i++)
		bytes[i] = i % 251;
	mad.active |= MAI_ACT_PAYLOAD;
	mad.payload = bytes;
	mad.payload_size = LENGTH;
	ck_assert_int_eq(mai_send(fd, &mad), VSTATUS_ILLPARM);
	bytes[RMPP_FLAGS] = UMAD_RMPP_FLAG_ACTIVE;
	assert_ok(mai_send(fd, &mad));
	ck_assert(last_posted(puppet)->retries && !last_posted(puppet)->timeout);

	for (int i = 0; i < 3; i++)
		puppet_deliver_mad(puppet, last_posted(puppet));
	assert_ok(mai_recv_batch(fd, mads, 2, 0, &count));
	ck_assert(count == 1 && mai_data_size(mads) == LENGTH);
	ck_assert(!memcmp(mai_data(mads), bytes, LENGTH) && !memcmp(mads->data, bytes, 2048));

	mad.payload_size = 32;
	assert_ok(mai_send(fd, &mad));
	ck_assert_uint_eq(last_posted(puppet)->length, 56);
	finish(puppet);
}
END_TEST

START_TEST(an_internal_mad_stays_in_the_process)
{
	struct puppet *puppet = start();
	IBhandle_t from = open_channel(), to = open_listener(0, MAI_TYPE_ANY, SA);
	IBhandle_t wire_only = open_listener(0, MAI_TYPE_EXTERNAL, SA);
	Mai_t mad = message(MAI_TYPE_INTERNAL, header(SA, GET, 1)), got;

	mad.datasize = 2;
	mad.data[1] = 42;
	got.data[2] = 99;
	assert_ok(mai_send(from, &mad));
	ck_assert_int_eq(mai_recv(to, &got, 0), VSTATUS_MAI_INTERNAL);
	ck_assert(got.datasize == 2 && got.data[1] == 42 && got.data[2] == 99 && got.port == 1);
	mad.active |= MAI_ACT_QP;
	assert_ok(mai_send(from, &mad));
	ck_assert_uint_eq(receive_all(to) + receive_all(from) + receive_all(wire_only) +
				  puppet->posted->len,
			  0);
	finish(puppet);
}
END_TEST

START_TEST(answers_find_their_requester_without_a_filter)
{
	struct puppet *puppet = start();
	IBhandle_t first = open_channel(), second = open_channel();
	IBhandle_t spy = open_listener(0, MAI_TYPE_ANY, PM);
	Mai_t mads[3], got;

	for (int i = 0; i < 3; i++)
		mads[i] = message(MAI_TYPE_EXTERNAL, header(PM, GET, 0));
	assert_ok(mai_request_batch(first, mads, 2, 1000, 3, NULL));
	assert_ok(mai_request(second, &mads[2], 1000, 0));
	ck_assert(mads[1].base.tid == mads[0].base.tid + 1 &&
		  puppet_posted(puppet, 1)->retries == 3);
	puppet_deliver(puppet, header(PM, RESPONSE, 0x500000000 | mads[2].base.tid), 0);
	puppet_deliver(puppet, header(PM, GET, mads[0].base.tid), ETIMEDOUT);
	ck_assert(!mai_recv(first, &got, 0) && got.type == MAI_TYPE_ERROR);
	ck_assert(receive_all(first) == 0 && receive_all(second) == 1 && receive_all(spy) == 1);

	/* A peer's request, and the failure of our reply to it, may bear any TID. */
	puppet_deliver(puppet, header(PM, GET, mads[1].base.tid), 0);
	puppet_deliver(puppet, header(PM, RESPONSE, mads[1].base.tid), ETIMEDOUT);
	ck_assert_uint_eq(receive_all(first), 0);

	assert_ok(mai_close(first));
	first = open_channel();
	assert_ok(mai_request(first, &mads[0], 1000, 0));
	puppet_deliver(puppet, header(PM, RESPONSE, mads[1].base.tid), 0);
	ck_assert_uint_eq(receive_all(first), 0);
	finish(puppet);
}
END_TEST

START_TEST(a_partial_failure_loses_nothing_and_repeats_nothing)
{
	enum { COUNT = 100, ACCEPTED = 45 };
	struct puppet *puppet = start();
	IBhandle_t fd = open_channel();
	g_autofree Mai_t *mads = g_new(Mai_t, COUNT);
	uint32_t sent;

	for (int i = 0; i < COUNT; i++)
		mads[i] = message(MAI_TYPE_EXTERNAL, header(PM, GET, 0));
	puppet->accepts = ACCEPTED;
	puppet->post_error = -ENOMEM;
	ck_assert_int_eq(mai_request_batch(fd, mads, COUNT, 1, 0, &sent), VSTATUS_NORESOURCE);
	ck_assert(sent == ACCEPTED && stats_of(fd).sent == ACCEPTED);
	puppet->accepts = -1;
	assert_ok(mai_request_batch(fd, mads + sent, COUNT - sent, 1, 0, &sent));
	ck_assert_uint_eq(puppet->posted->len, COUNT);
	for (unsigned i = 0; i < COUNT; i++) {
		const struct umad_hdr *wire = puppet_posted(puppet, i)->data;

		ck_assert_uint_eq(be64toh(wire->tid), mads[0].base.tid + i);
	}
	mads[1].type = MAI_TYPE_INTERNAL;
	mads[3].addrInfo.dlid = 0;
	ck_assert_int_eq(mai_send_batch(fd, mads, 5, 1, &sent), VSTATUS_ILLPARM);
	ck_assert(sent == 3 && puppet->posted->len == COUNT + 2);
	finish(puppet);
}
END_TEST

START_TEST(a_new_class_is_registered_when_first_sent)
{
	struct puppet *puppet = start();
	IBhandle_t fd = open_channel();
	Mai_t mad = message(MAI_TYPE_EXTERNAL, header(0x31, GET, 1));
	unsigned before = puppet->classes->len;
	const struct hw_class *class;

	mad.datasize = 16;
	memcpy(mad.data + 13, "\x01\x02\x03", 3);
	assert_ok(mai_send(fd, &mad));
	assert_ok(mai_send(fd, &mad));
	ck_assert_uint_eq(puppet->classes->len, before + 1);
	class = &g_array_index(puppet->classes, struct hw_class, before);
	ck_assert(class->mgmt_class == 0x31 && class->oui == 0x010203 && !class->access);
	finish(puppet);
}
END_TEST

static int index_used(struct puppet *puppet, IBhandle_t fd, const Mai_t *mad)
{
	return mai_send(fd, mad) ? -1 : last_posted(puppet)->address.pkey_index;
}

START_TEST(the_pkey_index_follows_the_table)
{
	struct puppet *puppet = start();
	Mai_t mad = message(MAI_TYPE_EXTERNAL, header(UMAD_CLASS_SUBN_DIRECTED_ROUTE, GET, 1));
	uint16_t index;
	unsigned reads;
	IBhandle_t fd;

	puppet->ports[0].dialect = DIALECT_OMNIPATH;
	memcpy(puppet->pkeys, (uint16_t[]){ 0x8001, 0x7fff, 0, 0 }, sizeof(puppet->pkeys));
	fd = open_channel();
	ck_assert_uint_eq(mai_get_default_pkey(), 0x8001);
	mad.active &= ~MAI_ACT_ADDRINFO;
	ck_assert_int_eq(index_used(puppet, fd, &mad), 1);
	ck_assert_uint_eq(last_posted(puppet)->address.lid, LID_PERMISSIVE);

	/* A missing key is looked for again soon, and so is a moved one, or when told. */
	puppet->pkeys[2] = 0xffff;
	puppet->now += MILLISECONDS(100);
	ck_assert_int_eq(index_used(puppet, fd, &mad), 2);
	reads = puppet->pkey_reads;
	puppet->pkeys[2] = 0;
	puppet->pkeys[3] = 0xffff;
	ck_assert(index_used(puppet, fd, &mad) == 2 && puppet->pkey_reads == reads);
	puppet->now += MILLISECONDS(100);
	ck_assert_int_eq(index_used(puppet, fd, &mad), 3);
	puppet->now += MILLISECONDS(100);
	ck_assert(index_used(puppet, fd, &mad) == 3 && puppet->pkey_reads == reads + 1);
	puppet->pkeys[2] = 0x8009;
	puppet->sink.pkeys_changed(puppet->sink.context);
	ck_assert(!mai_pkey_index(fd, 0x0009, &index) && index == 2);
	ck_assert_int_eq(mai_pkey_index(fd, 0x8002, &index), VSTATUS_NOT_FOUND);

	mad.active |= MAI_ACT_ADDRINFO;
	mad.addrInfo.pkey = 0x8002;
	ck_assert_int_eq(mai_send(fd, &mad), VSTATUS_NOT_FOUND);
	/* Two limited members cannot talk, so a reply goes as a full one. */
	mad.active |= MAI_ACT_PATH;
	mad.path.pkey_index = 1;
	ck_assert_int_eq(index_used(puppet, fd, &mad), 3);
	finish(puppet);
}
END_TEST

START_TEST(writing_the_own_ports_table_is_noticed_at_once)
{
	struct puppet *puppet = start();
	Mai_t mad = message(MAI_TYPE_EXTERNAL, header(UMAD_CLASS_PERF_MGMT, GET, 1));
	Mad_t answer = header(UMAD_CLASS_SUBN_DIRECTED_ROUTE, UMAD_METHOD_GET_RESP, 2);
	IBhandle_t fd = open_channel();

	mad.addrInfo.pkey = 0;
	ck_assert_int_eq(index_used(puppet, fd, &mad), 0);
	memcpy(puppet->pkeys, (uint16_t[]){ 0x8010, 0xffff, 0, 0 }, sizeof(puppet->pkeys));
	answer.aid = UMAD_SM_ATTR_PKEY_TABLE;
	answer.hopCount = 1;
	puppet_deliver(puppet, answer, 0);
	ck_assert_int_eq(index_used(puppet, fd, &mad), 0);
	answer.hopCount = 0;
	puppet_deliver(puppet, answer, 0);
	ck_assert_int_eq(index_used(puppet, fd, &mad), 1);
	finish(puppet);
}
END_TEST

START_TEST(omnipath_smps_are_taken_apart)
{
	Mai_t mad = message(MAI_TYPE_EXTERNAL, header(UMAD_CLASS_SUBN_DIRECTED_ROUTE, GET, 1));

	mad.data[0] = 1;
	mad.data[7] = 2;
	ck_assert_uint_eq(stl_mai_get_mkey(&mad), 0x0100000000000002);
	ck_assert_ptr_eq(stl_mai_get_smp_data(&mad), mad.data + 176 - MAD_BASEHDR_SIZE);
	mad.base.mclass = UMAD_CLASS_SUBN_LID_ROUTED;
	ck_assert_uint_eq(stl_mai_get_smp_data_offset(&mad), 32 - MAD_BASEHDR_SIZE);
}
END_TEST

SUITE("mai sending", a_request_goes_out_in_wire_order_and_padded,
      a_reply_goes_back_the_way_that_its_request_came, lengths_are_explicit_and_checked,
      a_senseless_mad_is_refused, long_messages_cross_whole, an_internal_mad_stays_in_the_process,
      answers_find_their_requester_without_a_filter,
      a_partial_failure_loses_nothing_and_repeats_nothing,
      a_new_class_is_registered_when_first_sent, the_pkey_index_follows_the_table,
      writing_the_own_ports_table_is_noticed_at_once, omnipath_smps_are_taken_apart)
