#include "hw/sim/server/rmpp.h"

#include <infiniband/umad_sa.h>
#include <infiniband/umad_types.h>

#include "hw/hw.h"
#include "ib/attr_opa.h"
#include "ib/mad.h"

enum { RMPP_HEADER_END = offsetof(struct umad_rmpp_packet, data), WINDOW = 64 };

struct transfer {
	unsigned agent;
	lid_t lid;
	uint64_t tid;
	uint8_t method; /* of its data */
	uint32_t segments; /* passed on so far */
	GByteArray *joined; /* from the program; or else */
	struct sim_message *whole; /* to the program */
};

/* Each segment repeats the first `header` bytes, and has room for `data` more. */
struct shape {
	size_t header, data;
};

static struct shape shape_of(const uint8_t *mad)
{
	size_t packet = field_get(mad, MAD_BASE_VERSION) == OPA_VERSION ?
				OPA_MAD_SIZE :
				sizeof(struct umad_packet);
	size_t header = field_get(mad, MAD_CLASS) == UMAD_CLASS_SUBN_ADM ?
				offsetof(struct umad_sa_packet, data) :
				offsetof(struct umad_vendor_packet, data);

	return (struct shape){ header, packet - header };
}

static size_t data_size(const struct sim_message *whole)
{
	size_t header = shape_of(whole->mad).header;

	return whole->length > header ? whole->length - header : 0;
}

static uint32_t segment_count(const struct sim_message *whole)
{
	size_t room = shape_of(whole->mad).data;

	return MAX(1, (data_size(whole) + room - 1) / room);
}

struct sim_message *message_like(const struct sim_message *model, size_t length)
{
	struct sim_message *message = g_malloc0(sizeof(*message) + length);

	*message = *model;
	message->length = length;
	message->mad = (uint8_t *)(message + 1);
	return message;
}

/* PayloadLength counts the class's own header, in every segment. */
static void put_data_header(uint8_t *mad, const struct sim_message *whole, uint32_t number)
{
	struct shape shape = shape_of(whole->mad);
	uint32_t count = segment_count(whole), length = 0;
	size_t repeated = shape.header - RMPP_HEADER_END;

	if (number == 1)
		length = data_size(whole) + count * repeated;
	else if (number == count)
		length = data_size(whole) - (count - 1) * shape.data + repeated;
	field_put(mad, IN_MAD(RMPP_VERSION), UMAD_RMPP_VERSION);
	field_put(mad, IN_MAD(RMPP_TYPE), RMPP_TYPE_DATA);
	field_put(mad, IN_MAD(RMPP_FLAGS),
		  UMAD_RMPP_FLAG_ACTIVE | (number == 1 ? RMPP_FLAG_FIRST : 0) |
			  (number == count ? RMPP_FLAG_LAST : 0));
	field_put(mad, IN_MAD(RMPP_STATUS), 0);
	field_put(mad, IN_MAD(RMPP_SEGMENT), number);
	field_put(mad, IN_MAD(RMPP_LENGTH_OR_WINDOW), length);
}

void rmpp_stamp(struct sim_message *message)
{
	put_data_header((uint8_t *)message->mad, message, 1);
}

static void transfer_free(void *data)
{
	struct transfer *transfer = data;

	if (transfer->joined)
		g_byte_array_unref(transfer->joined);
	g_free(transfer->whole);
	g_free(transfer);
}

static void forget(struct rmpp *rmpp, struct transfer *transfer)
{
	g_queue_remove(&rmpp->transfers, transfer);
	transfer_free(transfer);
}

void rmpp_clear(struct rmpp *rmpp)
{
	g_queue_clear_full(&rmpp->transfers, transfer_free);
}

/* A program may keep only the lower half of a TID that it made itself. */
static bool same_tid(const struct transfer *transfer, const uint8_t *mad)
{
	if (transfer->whole && hw_is_response(transfer->method))
		return (uint32_t)transfer->tid == field_get(mad, MAD_TID_LOW);
	return transfer->tid == field_get(mad, MAD_TID);
}

static struct transfer *find(struct rmpp *rmpp, const struct sim_message *packet, bool to_program)
{
	for (GList *at = rmpp->transfers.head; at; at = at->next) {
		struct transfer *transfer = at->data;

		if (transfer->agent == packet->agent && transfer->lid == packet->address.lid &&
		    !transfer->whole == !to_program && same_tid(transfer, packet->mad))
			return transfer;
	}
	return NULL;
}

static struct transfer *begin(struct rmpp *rmpp, const struct sim_message *packet, bool to_program)
{
	struct transfer *transfer = find(rmpp, packet, to_program);

	if (transfer)
		forget(rmpp, transfer);
	if (rmpp->transfers.length == RMPP_TRANSFERS_MAX)
		transfer_free(g_queue_pop_tail(&rmpp->transfers));
	transfer = g_new(struct transfer, 1);
	*transfer = (struct transfer){ .agent = packet->agent,
				       .lid = packet->address.lid,
				       .tid = field_get(packet->mad, MAD_TID),
				       .method = field_get(packet->mad, MAD_METHOD) };
	g_queue_push_head(&rmpp->transfers, transfer);
	return transfer;
}

static void pass_segments(struct transfer *transfer, uint32_t window, GQueue *outbox)
{
	const struct sim_message *whole = transfer->whole;
	struct shape shape = shape_of(whole->mad);

	while (transfer->segments < MIN(window, segment_count(whole))) {
		struct sim_message *segment = message_like(whole, shape.header + shape.data);
		size_t offset = transfer->segments++ * shape.data;
		uint8_t *mad = (uint8_t *)segment->mad;

		memcpy(mad, whole->mad, MIN(shape.header, whole->length));
		if (offset < data_size(whole))
			memcpy(mad + shape.header, whole->mad + shape.header + offset,
			       MIN(shape.data, data_size(whole) - offset));
		put_data_header(mad, whole, transfer->segments);
		g_queue_push_tail(outbox, segment);
	}
}

void rmpp_to_program(struct rmpp *rmpp, struct sim_message *message, GQueue *outbox)
{
	struct transfer *transfer = begin(rmpp, message, true);

	transfer->whole = message;
	pass_segments(transfer, 1, outbox);
}

static void acknowledge(const struct sim_message *packet, uint32_t number, GQueue *outbox)
{
	struct sim_message *ack = message_like(packet, sizeof(struct umad_packet));
	uint8_t *mad = (uint8_t *)ack->mad;

	memcpy(mad, packet->mad, MIN(packet->length, shape_of(packet->mad).header));
	field_put(mad, MAD_METHOD, field_get(mad, MAD_METHOD) ^ UMAD_METHOD_RESP_MASK);
	field_put(mad, IN_MAD(RMPP_TYPE), RMPP_TYPE_ACK);
	field_put(mad, IN_MAD(RMPP_FLAGS), UMAD_RMPP_FLAG_ACTIVE);
	field_put(mad, IN_MAD(RMPP_SEGMENT), number);
	field_put(mad, IN_MAD(RMPP_LENGTH_OR_WINDOW), number + WINDOW);
	g_queue_push_tail(outbox, ack);
}

/* Whatever the packet lacks of the wanted bytes is zeros, as on the wire. */
static void append(GByteArray *joined, const struct sim_message *packet, size_t from, size_t size)
{
	size_t at = joined->len;

	g_byte_array_set_size(joined, at + size);
	memset(joined->data + at, 0, size);
	if (packet->length > from)
		memcpy(joined->data + at, packet->mad + from, MIN(size, packet->length - from));
}

static size_t data_in_segment(const struct sim_message *packet, struct shape shape)
{
	size_t repeated = shape.header - RMPP_HEADER_END;
	uint32_t length = field_get(packet->mad, IN_MAD(RMPP_LENGTH_OR_WINDOW));

	if (!(field_get(packet->mad, IN_MAD(RMPP_FLAGS)) & RMPP_FLAG_LAST) ||
	    length > repeated + shape.data)
		return shape.data;
	return length > repeated ? length - repeated : 0;
}

static struct sim_message *take_segment(struct rmpp *rmpp, const struct sim_message *packet,
					GQueue *outbox)
{
	uint32_t number = field_get(packet->mad, IN_MAD(RMPP_SEGMENT));
	bool last = field_get(packet->mad, IN_MAD(RMPP_FLAGS)) & RMPP_FLAG_LAST;
	struct transfer *transfer =
		number == 1 ? begin(rmpp, packet, false) : find(rmpp, packet, false);
	struct shape shape = shape_of(packet->mad);
	struct sim_message *whole;

	if (!transfer)
		return NULL;
	if (number != transfer->segments + 1) {
		acknowledge(packet, transfer->segments, outbox);
		return NULL;
	}
	if (number == 1) {
		transfer->joined = g_byte_array_new();
		append(transfer->joined, packet, 0, shape.header);
	}
	append(transfer->joined, packet, shape.header, data_in_segment(packet, shape));
	transfer->segments = number;
	if (transfer->joined->len > SIM_MESSAGE_MAX) {
		forget(rmpp, transfer);
		return NULL;
	}
	if (last || number % WINDOW == 1)
		acknowledge(packet, number, outbox);
	if (!last)
		return NULL;
	whole = message_like(packet, transfer->joined->len);
	memcpy((uint8_t *)whole->mad, transfer->joined->data, whole->length);
	if (hw_is_response(transfer->method))
		whole->timeout = 0;
	forget(rmpp, transfer);
	return whole;
}

struct sim_message *rmpp_from_program(struct rmpp *rmpp, const struct sim_message *packet,
				      GQueue *outbox)
{
	unsigned type = field_get(packet->mad, IN_MAD(RMPP_TYPE));
	struct transfer *transfer;

	if (type == RMPP_TYPE_DATA)
		return take_segment(rmpp, packet, outbox);
	transfer = find(rmpp, packet, true);
	if (!transfer && type != RMPP_TYPE_ACK)
		transfer = find(rmpp, packet, false);
	if (!transfer)
		return NULL;
	if (type == RMPP_TYPE_ACK &&
	    field_get(packet->mad, IN_MAD(RMPP_SEGMENT)) < segment_count(transfer->whole))
		pass_segments(transfer, field_get(packet->mad, IN_MAD(RMPP_LENGTH_OR_WINDOW)),
			      outbox);
	else
		forget(rmpp, transfer);
	return NULL;
}
