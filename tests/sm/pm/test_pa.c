/* Requests are built, and replies read, with the structures that Omni-Path's own library uses. */
#include "sm/pm/pa/query.h"
#include "sm/pm/pa/recall.h"
#include "tests/support/annals.h"
#include "tests/support/pm_rig.h"
#include "tests/support/suite.h"

/* Last, since it defines as macros some names that our headers use. */
#include <iba/stl_pa_types.h>

static struct pm_rig *rig;
static struct pa_state state;
static port_id port, peer;
static lid_t lid;

static union {
	uint8_t bytes[1 << 16];
	STL_PA_IMAGE_ID_DATA id;
} reply;
static unsigned records, stride;

static void add_image(void)
{
	pm_rig_poll(rig);
	images_add(&state.images, rig->readings);
}

/* In the second image, leaf1[3] sent at half its rate and had two errors. */
static void start(void)
{
	rig = pm_rig_new("fattree2:4", DIALECT_OMNIPATH,
			 "partitions: {default: {full: all}, two: {pkey: 0x10, full: pair}}\n"
			 "groups: {pair: {descriptions: [node00001, node00002]}}");
	state = (struct pa_state){ .subnet = &rig->subnet };
	port = pm_rig_port(rig, "leaf1[3]");
	peer = rig->fabric->ports[port].peer;
	lid = pa_lid_of(rig->fabric, port);
	rig->counters[port][COUNTER_RCV_ERRORS] = 5;
	add_image();
	rig->counters[port][COUNTER_RCV_ERRORS] = 7;
	rig->counters[port][COUNTER_XMIT_DATA] = UINT64_C(7812500000);
	rig->counters[port][COUNTER_XMIT_PACKETS] = 30000;
	add_image();
}

static void finish(void)
{
	pa_state_clear(&state);
	pm_rig_free(rig);
}

/* Takes out what the client's library would: the header's tail, in each further segment. */
static uint16_t ask(uint8_t method, uint16_t attribute, const void *request, size_t size)
{
	Mad_t header = { 0x80, PA_CLASS, STL_PA_CLASS_VERSION, method, .aid = attribute };
	uint8_t data[512] = { 0 };
	g_autoptr(GByteArray) answer = NULL;
	unsigned length = 0;

	memcpy(data + STL_PA_DATA_OFFSET, request, size);
	answer = pa_answer(&state, &header, data, STL_PA_DATA_OFFSET + size, rig->puppet->now);
	for (unsigned at = STL_PA_DATA_OFFSET; at < answer->len; at += 1992 + 16) {
		memcpy(reply.bytes + length, answer->data + at, MIN(1992, answer->len - at));
		length += MIN(1992, answer->len - at);
	}
	stride = 8 * answer->data[21];
	records = stride ? length / stride : length > 0;
	ck_assert_uint_eq(stride ? length % stride : 0, 0);
	ck_assert_uint_eq(header.method, method == STL_PA_CMD_GETTABLE ? 0x92 : 0x81);
	return header.status;
}

#define ASK(method, attribute, ...)                                                                \
	ask(STL_PA_CMD_##method, STL_PA_ATTRID_##attribute, &(__VA_ARGS__), sizeof(__VA_ARGS__))
#define RECORD(type, index) ((const type *)(reply.bytes + (index)*stride))

START_TEST(groups_sum_up_their_ports)
{
	const STL_PA_PM_GROUP_INFO_DATA *info = (void *)reply.bytes;

	start();
	ck_assert(!ASK(GETTABLE, GET_GRP_LIST2, (STL_PA_IMAGE_ID_DATA){ 0 }));
	ck_assert_uint_eq(records, 3);
	ck_assert_str_eq(RECORD(STL_PA_GROUP_LIST2, 1)->groupName, "HFIs");
	ck_assert_uint_eq(be64toh(RECORD(STL_PA_GROUP_LIST2, 1)->imageId.imageNumber), 2);

	ck_assert(!ASK(GETTABLE, GET_GRP_INFO, (STL_PA_PM_GROUP_CFG_REQ){ .groupName = "SWs" }));
	ck_assert_uint_eq(stride, (sizeof(*info) + 7) / 8 * 8);
	ck_assert_uint_eq(be32toh(info->numInternalPorts), 16 + 6);
	ck_assert_uint_eq(be32toh(info->numExternalPorts), 8);
	ck_assert_uint_eq(be64toh(info->internalUtilStats.totalMBps), 6250);
	ck_assert_uint_eq(be32toh(info->internalUtilStats.maxKPps), 3);
	ck_assert_uint_eq(be32toh(info->internalUtilStats.BWBuckets[5]), 1);
	ck_assert_uint_eq(be32toh(info->recvUtilStats.BWBuckets[0]), 8);
	ck_assert_uint_eq(be32toh(info->internalCategoryStats.categoryMaximums.integrityErrors),
			  200);
	ck_assert_uint_eq(be16toh(info->internalCategoryStats.categoryMaximums.utilizationPct10),
			  500);
	ck_assert_uint_eq(be32toh(info->internalCategoryStats.ports[4].integrityErrors), 1);
	ck_assert_uint_eq(be32toh(info->externalCategoryStats.ports[0].routingErrors), 8);
	ck_assert_uint_eq(info->minExternalRate, IB_STATIC_RATE_100G);
	ck_assert_uint_eq(be32toh(info->maxExternalMBps), 12500);
	ck_assert_uint_eq(
		ASK(GETTABLE, GET_GRP_INFO, (STL_PA_PM_GROUP_CFG_REQ){ .groupName = "x" }),
		STL_MAD_STATUS_STL_PA_NO_GROUP);
	finish();
}
END_TEST

START_TEST(ports_nodes_and_links_are_listed)
{
	const STL_PA_GROUP_NODEINFO_RSP *node = (void *)reply.bytes;
	const STL_PA_GROUP_LINKINFO_RSP *link = (void *)reply.bytes;

	start();
	ck_assert(!ASK(GETTABLE, GET_GRP_CFG, (STL_PA_PM_GROUP_CFG_REQ){ .groupName = "All" }));
	ck_assert_uint_eq(records, 32 + 6);
	ck_assert_str_eq(RECORD(STL_PA_PM_GROUP_CFG_RSP, 37)->nodeDesc, "spine1");
	ck_assert_uint_eq(RECORD(STL_PA_PM_GROUP_CFG_RSP, 37)->portNumber, 4);

	ck_assert(!ASK(GETTABLE, GET_GRP_NODE_INFO,
		       (STL_PA_GROUP_NODEINFO_REQ){ .groupName = "All", .nodeDesc = "leaf1" }));
	ck_assert(records == 1 && stride == sizeof(*node) && node->nodeType == NODE_SWITCH);
	ck_assert_uint_eq(be32toh(node->nodeLID), lid);
	ck_assert_uint_eq(be64toh(node->portSelectMask[3]), 0x1f);

	ck_assert(!ASK(GETTABLE, GET_GRP_LINK_INFO,
		       (STL_PA_GROUP_LINKINFO_REQ){ .groupName = "All" }));
	ck_assert_uint_eq(records, 16);
	ck_assert(!ASK(GETTABLE, GET_GRP_LINK_INFO,
		       (STL_PA_GROUP_LINKINFO_REQ){ .groupName = "SWs", htobe32(lid), 3 }));
	ck_assert(records == 1 && stride == sizeof(*link));
	ck_assert_uint_eq(link->toPort, rig->fabric->ports[peer].number);
	ck_assert(link->activeSpeed == 2 && link->rxLinkWidthDowngradeActive == 8);
	finish();
}
END_TEST

static uint16_t ask_focus(const char *group, uint32_t select, uint32_t range)
{
	STL_FOCUS_PORTS_REQ request = { .select = htobe32(select), .range = htobe32(range) };

	g_strlcpy(request.groupName, group, sizeof(request.groupName));
	return ASK(GETTABLE, GET_FOCUS_PORTS, request);
}

START_TEST(focus_puts_the_worst_link_first)
{
	const STL_FOCUS_PORTS_RSP *first = (void *)reply.bytes;
	const STL_FOCUS_PORTS_MULTISELECT_RSP *multiple = (void *)reply.bytes;
	STL_FOCUS_PORTS_MULTISELECT_REQ request = {
		.groupName = "All",
		.range = htobe32(99),
		.tuple = { { htobe32(STL_PA_SELECT_UTIL_HIGH), FOCUS_PORTS_COMPARATOR_LESS_THAN,
			     .argument = htobe64(600) },
			   { htobe32(STL_PA_SELECT_CATEGORY_INTEG),
			     FOCUS_PORTS_COMPARATOR_GREATER_THAN, .argument = 0 } },
		.logical_operator = FOCUS_PORTS_LOGICAL_OPERATOR_AND,
	};

	start();
	ck_assert(!ask_focus("All", STL_PA_SELECT_CATEGORY_INTEG, 99));
	ck_assert(records == 16 + 6 && stride == sizeof(*first));
	ck_assert(be32toh(first->nodeLid) == lid && first->portNumber == 3);
	ck_assert_uint_eq(be64toh(first->value), 200);
	ck_assert_str_eq(first->neighborNodeDesc, node_of(rig->fabric, peer)->description);
	ck_assert(!ask_focus("HFIs", STL_PA_SELECT_UTIL_LOW, 3) && records == 3);
	ck_assert_uint_eq(ask_focus("All", 7, 3), STL_MAD_STATUS_STL_PA_INVALID_PARAMETER);

	ck_assert(!ASK(GETTABLE, GET_FOCUS_PORTS_MULTISELECT, request));
	ck_assert(records == 1 && stride == sizeof(*multiple));
	ck_assert(be64toh(multiple->value[0]) == 500 && be64toh(multiple->value[1]) == 200);
	ck_assert_uint_eq(be64toh(multiple->neighborGuid), node_of(rig->fabric, peer)->guid);

	rig->agents[0].silent = true;
	add_image();
	ck_assert(!ask_focus("SWs", STL_PA_SELECT_NO_RESP_PORT, 99) && records == 1);
	ck_assert_uint_eq(first->neighborStatus, STL_PA_FOCUS_STATUS_PMA_FAILURE);
	ck_assert_uint_eq(first->localStatus, STL_PA_FOCUS_STATUS_OK);
	finish();
}
END_TEST

static uint64_t receive_errors(uint32_t flags)
{
	ck_assert(!ASK(GET, GET_PORT_CTRS,
		       (STL_PORT_COUNTERS_DATA){ htobe32(lid), 3, .flags = htobe32(flags) }));
	return be64toh(RECORD(STL_PORT_COUNTERS_DATA, 0)->portRcvErrors);
}

START_TEST(a_clear_moves_only_the_users_counters)
{
	CounterSelectMask_t mask = { .s.PortRcvErrors = 1 };

	start();
	mask.AsReg32 = htobe32(mask.AsReg32);
	ck_assert_uint_eq(receive_errors(STL_PA_PC_FLAG_DELTA), 2);
	ck_assert_uint_eq(receive_errors(STL_PA_PC_FLAG_USER_COUNTERS), 7);
	ck_assert(!ASK(SET, CLR_PORT_CTRS,
		       (STL_CLR_PORT_COUNTERS_DATA){ htobe32(lid), 3, .CounterSelectMask = mask }));
	rig->counters[port][COUNTER_RCV_ERRORS]++;
	add_image();
	ck_assert_uint_eq(receive_errors(STL_PA_PC_FLAG_USER_COUNTERS), 1);
	ck_assert_uint_eq(be64toh(RECORD(STL_PORT_COUNTERS_DATA, 0)->portXmitPkts), 30000);
	ck_assert(!ASK(SET, CLR_ALL_PORT_CTRS, mask));
	ck_assert_uint_eq(receive_errors(STL_PA_PC_FLAG_USER_COUNTERS), 0);
	ck_assert_uint_eq(receive_errors(0), 8);
	ck_assert_uint_eq(
		ASK(GET, GET_PORT_CTRS, (STL_PORT_COUNTERS_DATA){ htobe32(lid), .portNumber = 5 }),
		STL_MAD_STATUS_STL_PA_NO_PORT);
	finish();
}
END_TEST

START_TEST(every_counter_is_in_its_place)
{
	const STL_PORT_COUNTERS_DATA *data = (void *)reply.bytes;

	start();
	for (enum counter counter = 0; counter < COUNTER_COUNT; counter++)
		rig->counters[port][counter] += counter + 1;
	add_image();
	receive_errors(STL_PA_PC_FLAG_DELTA);
#define CHECK(member, counter) ck_assert_uint_eq(be64toh(data->member), COUNTER_##counter + 1)
	CHECK(portXmitData, XMIT_DATA);
	CHECK(portRcvData, RCV_DATA);
	CHECK(portRcvPkts, RCV_PACKETS);
	CHECK(portMulticastXmitPkts, MULTICAST_XMIT_PACKETS);
	CHECK(portMulticastRcvPkts, MULTICAST_RCV_PACKETS);
	CHECK(localLinkIntegrityErrors, LOCAL_LINK_INTEGRITY_ERRORS);
	CHECK(fmConfigErrors, FM_CONFIG_ERRORS);
	CHECK(excessiveBufferOverruns, EXCESSIVE_BUFFER_OVERRUNS);
	CHECK(portRcvConstraintErrors, RCV_CONSTRAINT_ERRORS);
	CHECK(portRcvSwitchRelayErrors, RCV_SWITCH_RELAY_ERRORS);
	CHECK(portXmitDiscards, XMIT_DISCARDS);
	CHECK(portXmitConstraintErrors, XMIT_CONSTRAINT_ERRORS);
	CHECK(portRcvRemotePhysicalErrors, RCV_REMOTE_PHYSICAL_ERRORS);
	CHECK(swPortCongestion, CONGESTION_DISCARDS);
	CHECK(portXmitWait, XMIT_WAIT);
	CHECK(portRcvFECN, RCV_FECN);
	CHECK(portRcvBECN, RCV_BECN);
	CHECK(portXmitTimeCong, XMIT_TIME_CONGESTED);
	CHECK(portXmitWastedBW, XMIT_WASTED_BANDWIDTH);
	CHECK(portXmitWaitData, XMIT_WAIT_DATA);
	CHECK(portRcvBubble, RCV_BUBBLE);
	CHECK(portMarkFECN, MARK_FECN);
	ck_assert_uint_eq(be32toh(data->linkErrorRecovery), COUNTER_LINK_ERROR_RECOVERIES + 1);
	ck_assert_uint_eq(be32toh(data->linkDowned), COUNTER_LINK_DOWNED + 1);
	ck_assert_uint_eq(data->uncorrectableErrors, COUNTER_UNCORRECTABLE_ERRORS + 1);
	ck_assert_uint_eq(data->lq.s.linkQualityIndicator, STL_LINKQUALITY_EXCELLENT);
	finish();
}
END_TEST

START_TEST(a_virtual_fabric_is_a_partition)
{
	const STL_PA_VF_INFO_DATA *info = (void *)reply.bytes;
	const STL_PA_VF_PORT_COUNTERS_DATA *data = (void *)reply.bytes;

	start();
	ck_assert(!ASK(GETTABLE, GET_VF_LIST2, (STL_PA_IMAGE_ID_DATA){ 0 }) && records == 3);
	ck_assert_str_eq(RECORD(STL_PA_VF_LIST2, 2)->vfName, "two");
	ck_assert(!ASK(GETTABLE, GET_VF_INFO, (STL_PA_VF_CFG_REQ){ .vfName = "two" }));
	ck_assert_uint_eq(be32toh(info->numPorts), 16 + 2 * 2);
	ck_assert_uint_eq(be32toh(info->internalUtilStats.maxMBps), 6250);
	ck_assert_uint_eq(be32toh(info->internalCategoryStats.ports[4].integrityErrors), 1);
	ck_assert_uint_eq(be32toh(info->maxInternalMBps), 12500);
	ck_assert(!ASK(GET, GET_VF_PORT_CTRS,
		       (STL_PA_VF_PORT_COUNTERS_DATA){ htobe32(lid), 3, .vfName = "two" }));
	ck_assert_uint_eq(be64toh(data->portVFXmitPkts), 30000);
	ck_assert_uint_eq(be32toh(data->flags), STL_PA_PC_FLAG_SHARED_VL);
	ck_assert_uint_eq(ASK(GETTABLE, GET_VF_CONFIG, (STL_PA_VF_CFG_REQ){ .vfName = "All" }),
			  STL_MAD_STATUS_STL_PA_NO_VF);
	finish();
}
END_TEST

static const STL_PA_VF_PORT_COUNTERS_DATA *vf_counters(const char *name, uint32_t flags)
{
	STL_PA_VF_PORT_COUNTERS_DATA request = { htobe32(lid), 3, .flags = htobe32(flags) };

	g_strlcpy(request.vfName, name, sizeof(request.vfName));
	ck_assert(!ASK(GET, GET_VF_PORT_CTRS, request));
	return RECORD(STL_PA_VF_PORT_COUNTERS_DATA, 0);
}

static void send_on_vl1(port_id from, enum counter counter, uint64_t count)
{
	rig->counters[from][counter] += count;
	rig->vl1_counters[from][counter] += count;
}

START_TEST(a_virtual_fabric_counts_its_own_vls)
{
	const STL_PA_VF_FOCUS_PORTS_RSP *first = (void *)reply.bytes;
	STL_PA_VF_FOCUS_PORTS_REQ focus = { .vfName = "two",
					    .select = htobe32(STL_PA_SELECT_VF_UTIL_HIGH),
					    .range = htobe32(1) };
	STL_PA_CLEAR_VF_PORT_COUNTERS_DATA clear = { 0, 3, .vfName = "two",
						     .vfCounterSelectMask.AsReg32 = UINT32_MAX };

	start();
	pm_rig_set_policy(
		rig, "partitions: {default: {full: all}, two: {pkey: 0x10, full: all}}\n"
		     "qos: {classes: {bulk: {sl: 1}}, rules: [{class: bulk, partitions: two}]}");
	add_image();
	send_on_vl1(port, COUNTER_XMIT_PACKETS, 7);
	send_on_vl1(port, COUNTER_XMIT_DATA, 1562500000);
	rig->counters[pm_rig_port(rig, "leaf2[3]")][COUNTER_XMIT_DATA] += UINT64_C(7812500000);
	add_image();
	ck_assert_uint_eq(be64toh(vf_counters("two", 0)->portVFXmitPkts), 7);
	ck_assert_uint_eq(be32toh(vf_counters("two", 0)->flags), 0);
	ck_assert_uint_eq(be64toh(vf_counters("Default", 0)->portVFXmitPkts), 30000);
	ck_assert_uint_eq(be64toh(vf_counters("Default", STL_PA_PC_FLAG_DELTA)->portVFXmitPkts), 0);
	ck_assert_uint_eq(be64toh(vf_counters("HIDDEN_VL15_VF", 0)->portVFXmitPkts), 0);

	ck_assert(!ASK(GETTABLE, GET_VF_FOCUS_PORTS, focus));
	ck_assert(be32toh(first->nodeLid) == lid && be64toh(first->value) == 100);
	focus.select = htobe32(STL_PA_SELECT_UTIL_HIGH);
	ck_assert(!ASK(GETTABLE, GET_VF_FOCUS_PORTS, focus) && be64toh(first->value) == 500);
	ck_assert_uint_eq(ask_focus("All", STL_PA_SELECT_VF_UTIL_HIGH, 1),
			  STL_MAD_STATUS_STL_PA_INVALID_PARAMETER);

	clear.nodeLid = htobe32(lid);
	ck_assert(!ASK(SET, CLR_VF_PORT_CTRS, clear));
	ck_assert_uint_eq(be64toh(vf_counters("two", STL_PA_PC_FLAG_USER_COUNTERS)->portVFXmitPkts),
			  0);
	ck_assert_uint_eq(
		be64toh(vf_counters("Default", STL_PA_PC_FLAG_USER_COUNTERS)->portVFXmitPkts),
		30000);

	/* A device that refuses to count by VL is still polled, and its whole port stands in. */
	rig->agents[rig->fabric->ports[port].node].lacks_vls = true;
	rig->counters[port][COUNTER_RCV_ERRORS]++;
	add_image();
	ck_assert_uint_eq(receive_errors(0), 8);
	ck_assert_uint_eq(be64toh(vf_counters("two", 0)->portVFXmitPkts), 30007);
	ck_assert_uint_eq(be32toh(vf_counters("two", 0)->flags), STL_PA_PC_FLAG_SHARED_VL);
	finish();
}
END_TEST

/* As the PA's task does, but at once. */
static uint16_t ask_the_past(struct annals *annals, STL_PA_IMAGE_ID_DATA id, uint32_t flags)
{
	STL_PORT_COUNTERS_DATA request = { htobe32(lid), 3, .flags = htobe32(flags),
					   .imageId = id };
	uint16_t status = ASK(GET, GET_PORT_CTRS, request);
	struct wish wish = state.images.wish;
	struct archive archive;

	if (!wish.time)
		return status;
	archive_open(&archive, &annals->sql, annals->fabric);
	images_recall(&state.images, wish, recall_image(&archive, wish, annals->latest),
		      rig->puppet->now);
	archive_close(&archive);
	status = ASK(GET, GET_PORT_CTRS, request);
	ck_assert(!state.images.wish.time);
	return status;
}

static STL_PA_IMAGE_ID_DATA at_time(unsigned seconds)
{
	return (STL_PA_IMAGE_ID_DATA){ UINT64_MAX, .imageTime.absoluteTime =
							   htobe32(ANNALS_MIDNIGHT + seconds) };
}

START_TEST(a_day_of_images_comes_from_history)
{
	struct annals *annals = annals_new("fattree2:4", DIALECT_OMNIPATH, NULL);
	const STL_PORT_COUNTERS_DATA *data = (void *)reply.bytes;
	STL_PA_IMAGE_ID_DATA id;

	start();
	pa_state_clear(&state);
	annals_chart(annals);
	/* Piece n has n errors, and lasts 20 minutes. */
	for (unsigned n = 1; n <= 72; n++) {
		annals->next->ports[port].totals[COUNTER_RCV_ERRORS] += n;
		annals->next->ports[port].totals[COUNTER_XMIT_DATA] += 1000;
		readings_lane(annals->next, port, LANE_OF_VL0)[2] += 5;
		annals_pass(annals, 1200);
		images_add(&state.images, annals->latest);
	}
	ck_assert(!ask_the_past(annals, at_time(2500), 0));
	ck_assert(be64toh(data->portRcvErrors) == 1 + 2 + 3 && be64toh(data->portXmitData) == 3000);
	ck_assert_uint_eq(data->lq.s.linkQualityIndicator, STL_LINKQUALITY_EXCELLENT);
	id = data->imageId;
	ck_assert(!ASK(GET, GET_VF_PORT_CTRS,
		       (STL_PA_VF_PORT_COUNTERS_DATA){ htobe32(lid), 3, .vfName = "Default",
						       .imageId = id }));
	ck_assert_uint_eq(be64toh(RECORD(STL_PA_VF_PORT_COUNTERS_DATA, 0)->portVFXmitPkts), 15);

	ck_assert(!ASK(SET, FREEZE_IMAGE, id));
	id = reply.id;
	id.imageOffset = (int32_t)htobe32(-1);
	ck_assert(!ask_the_past(annals, id, STL_PA_PC_FLAG_DELTA) &&
		  be64toh(data->portRcvErrors) == 2);
	for (int back = IMAGES_MAX - 2; back < IMAGES_MAX + 2; back++) {
		id = (STL_PA_IMAGE_ID_DATA){ .imageOffset = (int32_t)htobe32(-back) };
		ck_assert(!ask_the_past(annals, id, STL_PA_PC_FLAG_DELTA));
		ck_assert_uint_eq(be64toh(data->portRcvErrors), 72 - back);
	}
	id.imageOffset = (int32_t)htobe32(-72);
	ck_assert_uint_eq(ask_the_past(annals, id, 0), STL_MAD_STATUS_STL_PA_NO_IMAGE);
	ck_assert_uint_eq(ask_the_past(annals, at_time(0), 0), STL_MAD_STATUS_STL_PA_NO_IMAGE);
	annals_free(annals);
	finish();
}
END_TEST

START_TEST(a_frozen_image_stays_for_its_lease)
{
	STL_PA_IMAGE_ID_DATA first = { .imageOffset = (int32_t)htobe32(-1) }, frozen;

	start();
	ck_assert(!ASK(SET, FREEZE_IMAGE, first));
	frozen = reply.id;
	for (unsigned i = 0; i < 2 * IMAGES_MAX; i++) {
		add_image();
		ck_assert(!ASK(SET, RENEW_IMAGE, frozen));
	}
	ck_assert(!ASK(GET, GET_PORT_CTRS,
		       (STL_PORT_COUNTERS_DATA){ htobe32(lid), 3, .imageId = frozen }));
	ck_assert_uint_eq(be64toh(RECORD(STL_PORT_COUNTERS_DATA, 0)->portRcvErrors), 5);
	ck_assert(!ASK(SET, MOVE_FREEZE_FRAME, (STL_MOVE_FREEZE_DATA){ .oldFreezeImage = frozen }));
	first = RECORD(STL_MOVE_FREEZE_DATA, 0)->newFreezeImage;
	ck_assert_uint_eq(ASK(SET, RELEASE_IMAGE, frozen), STL_MAD_STATUS_STL_PA_NO_IMAGE);
	ck_assert(!ASK(SET, RELEASE_IMAGE, first));

	for (unsigned i = 0; i <= FREEZES_MAX; i++)
		ck_assert_uint_eq(ASK(SET, FREEZE_IMAGE, (STL_PA_IMAGE_ID_DATA){ 0 }),
				  i < FREEZES_MAX ? 0 : PA_NO_RESOURCES);
	rig->puppet->now += FREEZE_LEASE;
	ck_assert(!ASK(SET, FREEZE_IMAGE, (STL_PA_IMAGE_ID_DATA){ 0 }));
	finish();
}
END_TEST

START_TEST(the_image_and_the_configuration_are_described)
{
	const STL_PA_IMAGE_INFO_DATA *info = (void *)reply.bytes;
	const STL_PA_PM_CFG_DATA *config = (void *)reply.bytes;
	STL_PA_IMAGE_ID_DATA timed = { .imageNumber = UINT64_MAX };

	start();
	rig->agents[rig->fabric->ports[port].node].silent = true;
	add_image();
	ck_assert(!ASK(GETTABLE, GET_IMAGE_INFO, (STL_PA_IMAGE_ID_DATA){ 0 }));
	ck_assert_uint_eq(stride, sizeof(*info));
	ck_assert(be16toh(info->numHFIPorts) == 8 && be16toh(info->numSwitchNodes) == 6);
	ck_assert(be32toh(info->numLinks) == 16 && be32toh(info->imageInterval) == 10);
	ck_assert(be32toh(info->numNoRespNodes) == 1 && be32toh(info->numNoRespPorts) == 5);
	timed.imageTime = info->imageId.imageTime;
	ck_assert(!ASK(GETTABLE, GET_IMAGE_INFO, timed));
	timed.imageTime.absoluteTime = htobe32(1000);
	ck_assert_uint_eq(ASK(GETTABLE, GET_IMAGE_INFO, timed), STL_MAD_STATUS_STL_PA_NO_IMAGE);

	ck_assert(!ASK(GET, GET_PM_CONFIG, (STL_PA_PM_CFG_DATA){ 0 }));
	ck_assert(be32toh(config->sweepInterval) == 10 && config->errorClear == 6);
	ck_assert(config->integrityWeights.LinkDowned == 25 &&
		  config->integrityWeights.LinkWidthDowngrade == 100);
	ck_assert_uint_eq(be32toh(config->categoryThresholds.securityErrors), 10);

	ck_assert_uint_eq(ASK(GETTABLE, GET_GRP_INFO, timed), PA_BAD_REQUEST);
	ck_assert_uint_eq(ASK(SET, GET_PM_CONFIG, timed), 0x0c);
	pa_state_clear(&state);
	ck_assert_uint_eq(ASK(GET, GET_PM_CONFIG, timed), STL_MAD_STATUS_STL_PA_UNAVAILABLE);
	ck_assert(!ASK(GET, GET_CLASSPORTINFO, timed));
	finish();
}
END_TEST

static unsigned responses_to(uint16_t pkey_index)
{
	uint8_t wire[64] = { 0 };

	puppet_write_header(wire, (Mad_t){ 0x80, PA_CLASS, 0x80, STL_PA_CMD_GET, .aid = 1 });
	puppet_deliver_mad(rig->puppet,
			   &(struct hw_mad){ .data = wire,
					     .length = sizeof(wire),
					     .address = { 3, 1, .pkey_index = pkey_index } });
	rig->responses = 0;
	pm_rig_run(rig, 0);
	return rig->responses;
}

START_TEST(only_a_master_answers_and_only_a_full_member)
{
	start();
	ck_assert_uint_eq(responses_to(0), 1);
	ck_assert_uint_eq(responses_to(1), 0);
	subnet_set_role(&rig->subnet, SM_STANDBY);
	ck_assert_uint_eq(responses_to(0), 0);
	finish();
}
END_TEST

SUITE("pa", only_a_master_answers_and_only_a_full_member, groups_sum_up_their_ports,
      ports_nodes_and_links_are_listed, focus_puts_the_worst_link_first,
      a_clear_moves_only_the_users_counters, every_counter_is_in_its_place,
      a_virtual_fabric_is_a_partition, a_virtual_fabric_counts_its_own_vls,
      a_day_of_images_comes_from_history, a_frozen_image_stays_for_its_lease,
      the_image_and_the_configuration_are_described)
