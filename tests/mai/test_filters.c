#include "tests/mai/fixture.h"

static Filter_t class_filter(uint8_t mclass)
{
	return (Filter_t){ .active = MAI_ACT_FMASK, .value.mclass = mclass, .mask.mclass = 0xff };
}

START_TEST(each_matching_channel_gets_one_copy)
{
	struct puppet *puppet = start();
	IBhandle_t twice = open_listener(0, MAI_TYPE_ANY, SA), bare = open_channel();
	IBhandle_t once = open_listener(0, MAI_TYPE_EXTERNAL, SA);
	IBhandle_t other = open_listener(0, MAI_TYPE_ANY, PM);

	assert_ok(mai_filter_tid(twice, 0, MAI_TYPE_ANY, NULL, SA, 5));
	puppet_deliver(puppet, header(SA, GET, 5), 0);
	ck_assert_uint_eq(receive_all(twice), 1);
	ck_assert_uint_eq(receive_all(once), 1);
	ck_assert_uint_eq(receive_all(bare) + receive_all(other), 0);
	finish(puppet);
}
END_TEST

START_TEST(each_shorthand_adds_a_field)
{
	struct puppet *puppet = start();
	IBhandle_t fds[] = { open_listener(0, MAI_TYPE_ANY, SA), open_channel(), open_channel(),
			     open_channel() };
	Mad_t base = header(SA, GET, 1);

	assert_ok(mai_filter_method(fds[1], 0, MAI_TYPE_ANY, NULL, SA, SET));
	assert_ok(mai_filter_aid(fds[2], 0, MAI_TYPE_ANY, NULL, SA, SET, 0x1234));
	assert_ok(mai_filter_amod(fds[3], 0, MAI_TYPE_ANY, NULL, SA, SET, 0x1234, 0x56789a));
	puppet_deliver(puppet, base, 0);
	base.method = SET;
	puppet_deliver(puppet, base, 0);
	base.aid = 0x1234;
	puppet_deliver(puppet, base, 0);
	base.amod = 0x56789a;
	puppet_deliver(puppet, base, 0);
	for (unsigned i = 0; i < 4; i++)
		ck_assert_uint_eq(receive_all(fds[i]), 4 - i);
	finish(puppet);
}
END_TEST

START_TEST(place_comes_from_the_channel_unless_given)
{
	struct puppet *puppet = start();
	IBhandle_t here = open_channel(), anywhere = open_channel(), second;
	Filter_t wide = { .active = MAI_ACT_PORT | MAI_ACT_QP | MAI_ACT_DEV,
			  .dev = MAI_FILTER_ANY,
			  .port = MAI_FILTER_ANY,
			  .qp = MAI_FILTER_ANY };

	assert_ok(mai_filter_create(here, &(Filter_t){ .port = 2, .mask.method = 0xff }, 0));
	assert_ok(mai_filter_create(anywhere, &wide, 0));
	puppet_deliver(puppet, header(SA, GET, 1), 0);
	puppet_deliver(puppet, header(UMAD_CLASS_SUBN_LID_ROUTED, GET, 2), 0);
	assert_ok(mai_open(MAI_GSI_QP, 0, 2, &second));
	puppet_deliver(puppet, header(SA, GET, 3), 0);
	ck_assert_uint_eq(receive_all(here), 1);
	ck_assert_uint_eq(receive_all(anywhere), 3);
	finish(puppet);
}
END_TEST

START_TEST(an_error_reaches_only_error_filters)
{
	struct puppet *puppet = start();
	IBhandle_t any = open_listener(0, MAI_TYPE_ANY, SA);
	IBhandle_t errors = open_listener(0, MAI_TYPE_ERROR, SA);
	Mai_t mad;

	puppet_deliver(puppet, header(SA, GET, 1), ETIMEDOUT);
	puppet_deliver(puppet, header(SA, GET, 2), 0);
	assert_ok(mai_recv(errors, &mad, 0));
	ck_assert(mad.type == MAI_TYPE_ERROR && mad.base.tid == 1 && mad.datasize == 0);
	ck_assert_uint_eq(stats_of(errors).errors, 1);
	ck_assert_uint_eq(receive_all(errors), 0);
	ck_assert_uint_eq(receive_all(any), 1);
	finish(puppet);
}
END_TEST

START_TEST(once_goes_after_one_match_on_the_low_half_of_a_tid)
{
	struct puppet *puppet = start();
	IBhandle_t fd = open_channel(), fh;

	assert_ok(mai_filter_once(fd, 0, MAI_TYPE_EXTERNAL, &fh, SA, 0x1100000009));
	puppet_deliver(puppet, header(SA, RESPONSE, 8), 0);
	puppet_deliver(puppet, header(PM, RESPONSE, 9), 0);
	ck_assert_uint_eq(receive_all(fd), 0);
	puppet_deliver(puppet, header(SA, RESPONSE, 0x2200000009), 0);
	puppet_deliver(puppet, header(SA, RESPONSE, 0x2200000009), 0);
	ck_assert_uint_eq(receive_all(fd), 1);
	ck_assert_int_eq(mai_filter_hdelete(fd, fh), VSTATUS_NOT_FOUND);
	finish(puppet);
}
END_TEST

START_TEST(a_filter_added_twice_is_removed_twice)
{
	struct puppet *puppet = start();
	IBhandle_t fd = open_channel(), other = open_channel(), first, second, found;
	Filter_t filter = class_filter(SA), named = filter;

	MAI_SET_FILTER_NAME(&named, "a name that is far too long");
	ck_assert_str_eq(named.fname, "a name that is ");
	assert_ok(mai_filter_hcreate(fd, &filter, 0, &first));
	assert_ok(mai_filter_hcreate(fd, &filter, 0, &second));
	assert_ok(mai_filter_handle(fd, &filter, 0, &found));
	ck_assert(first == second && first == found && stats_of(fd).filters == 2);
	ck_assert_int_eq(mai_filter_handle(fd, &named, 0, &found), VSTATUS_NOT_FOUND);
	ck_assert_int_eq(mai_filter_delete(fd, &filter, VFILTER_PURGE), VSTATUS_NOT_FOUND);
	ck_assert_int_eq(mai_filter_hdelete(other, first), VSTATUS_NOT_FOUND);
	assert_ok(mai_filter_delete(fd, &filter, 0));
	puppet_deliver(puppet, header(SA, GET, 1), 0);
	assert_ok(mai_filter_hdelete(fd, first));
	puppet_deliver(puppet, header(SA, GET, 2), 0);
	ck_assert_uint_eq(receive_all(fd), 1);
	/* The slot is reused, but not the handle. */
	assert_ok(mai_filter_hcreate(fd, &filter, 0, &second));
	ck_assert_int_eq(mai_filter_hdelete(fd, first), VSTATUS_NOT_FOUND);
	ck_assert_int_eq(mai_filter_hdelete(fd, 0), VSTATUS_NOT_FOUND);
	ck_assert_int_eq(mai_filter_hdelete(fd, -12345), VSTATUS_NOT_FOUND);
	finish(puppet);
}
END_TEST

START_TEST(purge_drops_what_no_other_filter_wants)
{
	struct puppet *puppet = start();
	IBhandle_t fd = open_listener(0, MAI_TYPE_ANY, PM), fh;
	const Mad_t arrivals[] = { header(SA, GET, 1), header(PM, GET, 2), header(SA, GET, 3),
				   header(SA, SET, 4), header(SA, GET, 5) };
	Mai_t mads[5];
	uint32_t count;

	assert_ok(mai_filter_mclass(fd, VFILTER_PURGE, MAI_TYPE_ANY, &fh, SA));
	assert_ok(mai_filter_method(fd, 0, MAI_TYPE_ANY, NULL, SA, SET));
	for (unsigned i = 0; i < 5; i++)
		puppet_deliver(puppet, arrivals[i], 0);
	assert_ok(mai_filter_hdelete(fd, fh));
	assert_ok(mai_recv_batch(fd, mads, 5, 0, &count));
	ck_assert(count == 2 && mads[0].base.tid == 2 && mads[1].base.tid == 4);
	finish(puppet);
}
END_TEST

START_TEST(an_absorber_takes_over_and_says_so_once)
{
	struct puppet *puppet = start();
	IBhandle_t loser = open_listener(0, MAI_TYPE_ANY, SA), taker = open_channel(), fh;
	IBhandle_t bystander = open_listener(0, MAI_TYPE_ANY, PM), later;
	Mai_t mad;

	assert_ok(mai_filter_once(loser, 0, MAI_TYPE_EXTERNAL, NULL, SA, 1));
	assert_ok(mai_filter_method(taker, VFILTER_ABSORB, MAI_TYPE_EXTERNAL, &fh, SA, SET));
	ck_assert_int_eq(mai_recv(loser, &mad, 0), VSTATUS_FILTER);
	ck_assert(mad.base.mclass == SA && mad.base.method == SET);
	ck_assert_uint_eq(receive_all(loser) + receive_all(taker) + receive_all(bystander), 0);

	puppet_deliver(puppet, header(SA, SET, 1), 0);
	ck_assert(receive_all(taker) == 1 && receive_all(loser) == 0 &&
		  stats_of(loser).filters == 2);
	puppet_deliver(puppet, header(SA, GET, 2), 0);
	ck_assert(receive_all(taker) == 0 && receive_all(loser) == 1);

	later = open_listener(VFILTER_ABSORB, MAI_TYPE_ANY, SA);
	ck_assert(mai_recv(taker, &mad, 0) == VSTATUS_FILTER && receive_all(loser) == 1);
	puppet_deliver(puppet, header(SA, SET, 3), 0);
	ck_assert(receive_all(later) == 1 && receive_all(taker) == 0);

	assert_ok(mai_close(later));
	assert_ok(mai_filter_hdelete(taker, fh));
	puppet_deliver(puppet, header(SA, SET, 4), 0);
	ck_assert_uint_eq(receive_all(loser), 1);
	finish(puppet);
}
END_TEST

static int judge(Mai_t *mad)
{
	if (mad->base.tid == 3)
		mad->type = MAI_TYPE_DROP;
	return mad->base.tid == 2 || mad->addrInfo.slid != 7;
}

START_TEST(a_callback_rejects_or_marks)
{
	struct puppet *puppet = start();
	IBhandle_t fd = open_channel(), other = open_listener(0, MAI_TYPE_EXTERNAL, SA);
	Filter_t filter = class_filter(SA);
	Mai_t mads[3];
	uint32_t count;

	filter.mai_filter_check_packet = judge;
	assert_ok(mai_filter_create(fd, &filter, 0));
	for (uint64_t tid = 1; tid <= 3; tid++)
		puppet_deliver(puppet, header(SA, GET, tid), 0);
	assert_ok(mai_recv_batch(fd, mads, 3, 0, &count));
	ck_assert(count == 2 && mads[0].type == MAI_TYPE_EXTERNAL && mads[1].type == MAI_TYPE_DROP);
	assert_ok(mai_recv_batch(other, mads, 3, 0, &count));
	ck_assert(count == 3 && mads[2].type == MAI_TYPE_DROP);
	finish(puppet);
}
END_TEST

START_TEST(one_filter_too_many_is_refused_until_a_channel_closes)
{
	struct puppet *puppet = start();
	IBhandle_t full = open_channel(), fd = open_channel();

	for (unsigned tid = 0; tid < mai_get_max_filters(); tid++)
		if (mai_filter_tid(full, 0, MAI_TYPE_ANY, NULL, SA, tid))
			ck_abort_msg("filter %u was refused", tid);
	ck_assert_int_eq(mai_filter_mclass(fd, 0, MAI_TYPE_ANY, NULL, SA), VSTATUS_NORESOURCE);
	assert_ok(mai_close(full));
	assert_ok(mai_filter_mclass(fd, 0, MAI_TYPE_ANY, NULL, SA));
	finish(puppet);
}
END_TEST

START_TEST(a_senseless_filter_is_refused)
{
	struct puppet *puppet = start();
	IBhandle_t fd = open_channel();

	ck_assert_int_eq(mai_filter_create(fd, NULL, 0), VSTATUS_ILLPARM);
	ck_assert_int_eq(mai_filter_handle(fd, &(Filter_t){ 0 }, 0, NULL), VSTATUS_ILLPARM);
	ck_assert_int_eq(mai_filter_mclass(fd, 0x100, MAI_TYPE_ANY, NULL, SA), VSTATUS_ILLPARM);
	ck_assert_int_eq(mai_filter_mclass(fd, 0, 77, NULL, SA), VSTATUS_ILLPARM);
	ck_assert_int_eq(mai_filter_create(fd, &(Filter_t){ .active = MAI_ACT_QP, .qp = 2 }, 0),
			 VSTATUS_ILLPARM);
	finish(puppet);
}
END_TEST

/* Random filters against a plain model of the rule: one copy if any of a channel's match. */
START_TEST(random_filters_match_as_the_rule_says)
{
	enum { CHANNELS = 4, FILTERS = 6 };
	struct puppet *puppet = start();

	for (unsigned seed = 0; seed < 50; seed++) {
		g_autoptr(GRand) random = g_rand_new_with_seed(seed);
		Filter_t filters[FILTERS];
		IBhandle_t fds[CHANNELS];

		for (unsigned i = 0; i < FILTERS; i++) {
			if (i < CHANNELS)
				fds[i] = open_channel();
			filters[i] = (Filter_t){
				.active = MAI_ACT_FMASK,
				.value = { .tid = g_rand_int(random) % 4,
					   .amod = g_rand_int(random) },
				.mask = { .tid = g_rand_boolean(random) ? UINT64_MAX : 1,
					  .amod = g_rand_int(random) % 4 },
			};
			assert_ok(mai_filter_create(fds[i % CHANNELS], &filters[i], 0));
		}
		for (unsigned round = 0; round < 16; round++) {
			Mad_t base = { .mclass = SA, .tid = round % 4, .amod = round / 4 };
			bool wanted[CHANNELS] = { 0 };

			puppet_deliver(puppet, base, 0);
			for (unsigned i = 0; i < FILTERS; i++)
				wanted[i % CHANNELS] |= !((base.tid ^ filters[i].value.tid) &
							  filters[i].mask.tid) &&
							!((base.amod ^ filters[i].value.amod) &
							  filters[i].mask.amod);
			for (unsigned i = 0; i < CHANNELS; i++)
				ck_assert_msg(receive_all(fds[i]) == wanted[i], "seed %u", seed);
		}
		for (unsigned i = 0; i < CHANNELS; i++)
			assert_ok(mai_close(fds[i]));
	}
	finish(puppet);
}
END_TEST

SUITE("mai filters", each_matching_channel_gets_one_copy, each_shorthand_adds_a_field,
      place_comes_from_the_channel_unless_given, an_error_reaches_only_error_filters,
      once_goes_after_one_match_on_the_low_half_of_a_tid, a_filter_added_twice_is_removed_twice,
      purge_drops_what_no_other_filter_wants, an_absorber_takes_over_and_says_so_once,
      a_callback_rejects_or_marks, one_filter_too_many_is_refused_until_a_channel_closes,
      a_senseless_filter_is_refused, random_filters_match_as_the_rule_says)
