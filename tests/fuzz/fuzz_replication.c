/*
 * Replication packets, properly signed so that they get past the door. The input is a byte of
 * choices, the flags, the subject (2 bytes), two numbers (1 and 2) and the body. It is a batch too.
 */
#include "sm/ha/batch.h"
#include "sm/ha/state.h"
#include "tests/support/managers.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum { HEADER = 7, TO_STANDBY = 1, IS_ANSWER = 2, RAW = 4, FIRST_VERSION = 8 };

static void apply_twice(const uint8_t *data, size_t size)
{
	struct ledger *ledger = ledger_new();

	for (unsigned i = 0; i < 2 * LANE_COUNT; i++)
		batch_apply(ledger, i / 2, data, size, 1, true, &(uint64_t){ 0 });
	ledger_free(ledger);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	apply_twice(data, size);
	if (size < HEADER || size > IB_MAD_PAYLOAD_SIZE)
		return 0;
	struct testbed_daemon *daemon = managers_lasting(DIALECT_INFINIBAND, data[0] & TO_STANDBY);
	struct ha *ha = task_state(daemon->subnet->tasks[TASK_HA]);
	struct peer *peer = ha->peers->pdata[0];
	struct partner *partner = ha->replica.partners->pdata[0];
	struct packet packet = {
		.version = data[0] & FIRST_VERSION ? PACKET_FIRST_VERSION : PACKET_VERSION,
		.flags = data[1],
		.subject = field_get(data, FIELD(2, 0, 16)),
		.run = partner->run,
		.piece = data[4],
		.since = field_get(data, FIELD(5, 0, 16)),
		.sender = partner->port_guid,
		.body_size = MIN(size - HEADER, PACKET_BODY_MAX),
	};
	Mai_t mad = { .base.method = data[0] & IS_ANSWER ? UMAD_METHOD_GET_RESP : UMAD_METHOD_GET,
		      .addrInfo.slid = peer->lid };

	memcpy(packet.body, data + HEADER, packet.body_size);
	if (data[0] & FIRST_VERSION)
		first_copy_step(ha, peer);
	else if (!(data[0] & IS_ANSWER))
		field_put(packet.body, BODY_OTHER_RUN, ha->replica.run);
	packet.serial =
		packet.subject == SUBJECT_GREETING ? ++partner->serial : ++ha->replica.serial;
	if (packet.subject < LANE_COUNT) {
		struct fetch *fetch = &partner->intakes[packet.subject].fetch;

		fetch->serial = packet.serial;
		fetch->flights[0] = (struct flight){ fetch->received, NEVER };
	}
	packet_write(&packet, (struct packet_key){ 0 }, &mad);
	if (data[0] & RAW)
		memcpy(mad.data, data, mad.datasize = size);
	if (data[0] & IS_ANSWER)
		replica_take_answer(ha, &mad);
	else
		replica_serve(ha, &mad);
	return 0;
}
