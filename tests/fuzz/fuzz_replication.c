/*
 * Replication packets, properly signed so that they get past the door. The input is a byte of
 * choices, the flags, an offset (2 bytes), a sequence number (8) and the body.
 */
#include "sm/ha/state.h"
#include "tests/support/managers.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum { HEADER = 12, TO_STANDBY = 1, OTHER_EPOCH = 2, RAW = 4 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (size < HEADER || size > IB_MAD_PAYLOAD_SIZE)
		return -1;
	bool to_standby = data[0] & TO_STANDBY;
	struct testbed_daemon *daemon = managers_lasting(DIALECT_INFINIBAND, to_standby);
	struct ha *ha = task_state(daemon->subnet->tasks[TASK_HA]);
	const struct peer *peer = ha->peers->pdata[0];
	struct packet packet = {
		.flags = data[1],
		.serial = to_standby ? ++ha->replica.serial : peer->partner.serial + 1,
		.epoch = (to_standby ? ha->replica.epoch : ha->replica.own_epoch) +
			 (data[0] & OTHER_EPOCH),
		.body_size = MIN(size - HEADER, PACKET_BODY_MAX),
	};
	Mai_t mad = { .base.method = to_standby ? UMAD_METHOD_GET_RESP : UMAD_METHOD_GET,
		      .addrInfo.slid = peer->lid };

	memcpy(&packet.offset, data + 2, 2);
	memcpy(&packet.cursor.sequence, data + 4, 8);
	memcpy(packet.body, data + HEADER, packet.body_size);
	if (!to_standby)
		field_put(packet.body, REQUEST_GUID, peer->as.info.port_guid);
	packet_write(&packet, NULL, &mad);
	if (data[0] & RAW)
		memcpy(mad.data, data, mad.datasize = size);
	if (to_standby)
		replica_take_answer(ha, &mad);
	else
		feed_serve(ha, &mad);
	return 0;
}
