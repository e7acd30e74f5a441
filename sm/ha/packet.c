#include "sm/ha/packet.h"

#include <glib.h>

#include "ib/wire.h"

/* From the end of the MAD header. The RMPP header before them is zero. */
enum {
	VERSION = FIELD(12, 0, 8),
	FLAGS = FIELD(13, 0, 8),
	OFFSET = FIELD(14, 0, 16),
	SERIAL = FIELD(16, 0, 64),
	EPOCH = FIELD(24, 0, 64),
	SEQUENCE = FIELD(32, 0, 64),
	BEGAN = FIELD(40, 0, 64),
	POLICY_DIGEST = FIELD(48, 0, 64),
	BODY_SIZE = FIELD(56, 0, 8),
	SIGNED_AT = 12,
	BODY_AT = 57,
	TAG_AT = BODY_AT + PACKET_BODY_MAX,
	TAG_SIZE = 16,
	PACKET_SIZE = TAG_AT + TAG_SIZE,
};

enum {
	ENTRY_KIND = FIELD(0, 0, 8),
	ENTRY_KEY_SIZE = FIELD(1, 0, 8),
	ENTRY_VALUE_SIZE = FIELD(2, 0, 16),
	ENTRY_DELETED = 0xffff,
};

/* The method is signed too, so that a request cannot be reflected as an answer. */
static void sign(uint8_t method, const uint8_t *data, const char *secret, uint8_t *tag)
{
	const char *key = secret ?: "";
	GHmac *hmac = g_hmac_new(G_CHECKSUM_SHA256, (const guchar *)key, strlen(key));
	uint8_t digest[32];

	g_hmac_update(hmac, &method, 1);
	g_hmac_update(hmac, data + SIGNED_AT, TAG_AT - SIGNED_AT);
	g_hmac_get_digest(hmac, digest, &(gsize){ sizeof(digest) });
	g_hmac_unref(hmac);
	memcpy(tag, digest, TAG_SIZE);
}

void packet_write(const struct packet *packet, const char *secret, Mai_t *mad)
{
	uint8_t *data = memset(mad->data, 0, PACKET_SIZE);

	mad->active &= ~MAI_ACT_PAYLOAD;
	mad->datasize = PACKET_SIZE;
	field_put(data, VERSION, PACKET_VERSION);
	field_put(data, FLAGS, packet->flags);
	field_put(data, OFFSET, packet->offset);
	field_put(data, SERIAL, packet->serial);
	field_put(data, EPOCH, packet->epoch);
	field_put(data, SEQUENCE, packet->cursor.sequence);
	field_put(data, BEGAN, packet->cursor.began);
	field_put(data, POLICY_DIGEST, packet->policy_digest);
	field_put(data, BODY_SIZE, packet->body_size);
	memcpy(data + BODY_AT, packet->body, packet->body_size);
	sign(mad->base.method, data, secret, data + TAG_AT);
}

enum packet_verdict packet_read(const Mai_t *mad, const char *secret, struct packet *packet)
{
	const uint8_t *data = mai_data(mad);
	uint8_t tag[TAG_SIZE], difference = 0;

	if (mai_data_size(mad) < PACKET_SIZE || field_get(data, VERSION) != PACKET_VERSION ||
	    field_get(data, BODY_SIZE) > PACKET_BODY_MAX)
		return PACKET_MALFORMED;
	*packet = (struct packet){
		.flags = field_get(data, FLAGS),
		.offset = field_get(data, OFFSET),
		.serial = field_get(data, SERIAL),
		.epoch = field_get(data, EPOCH),
		.cursor = { field_get(data, SEQUENCE), field_get(data, BEGAN) },
		.policy_digest = field_get(data, POLICY_DIGEST),
		.body_size = field_get(data, BODY_SIZE),
	};
	memcpy(packet->body, data + BODY_AT, packet->body_size);
	sign(mad->base.method, data, secret, tag);
	for (unsigned i = 0; i < TAG_SIZE; i++)
		difference |= tag[i] ^ data[TAG_AT + i];
	return difference ? PACKET_FORGED : PACKET_GOOD;
}

size_t entry_write(const struct ledger_record *record, uint8_t *entry)
{
	memset(entry, 0, ENTRY_HEADER);
	field_put(entry, ENTRY_KIND, record->kind);
	field_put(entry, ENTRY_KEY_SIZE, record->key_size);
	field_put(entry, ENTRY_VALUE_SIZE, record->deleted ? ENTRY_DELETED : record->value_size);
	memcpy(entry + ENTRY_HEADER, record->key, record->key_size);
	memcpy(entry + ENTRY_HEADER + record->key_size, record->value, record->value_size);
	return ENTRY_HEADER + record->key_size + record->value_size;
}

int entry_read(const uint8_t *bytes, size_t size, struct ledger_record *record)
{
	if (size < ENTRY_HEADER)
		return 0;
	size_t value_size = field_get(bytes, ENTRY_VALUE_SIZE);

	*record = (struct ledger_record){
		.kind = field_get(bytes, ENTRY_KIND),
		.key_size = field_get(bytes, ENTRY_KEY_SIZE),
		.value_size = value_size == ENTRY_DELETED ? 0 : value_size,
		.deleted = value_size == ENTRY_DELETED,
	};
	if (!ledger_accepts(record->kind, record->key_size, record->value_size) ||
	    !ledger_is_replicated(record->kind))
		return -1;
	size_t whole = ENTRY_HEADER + record->key_size + record->value_size;

	if (size < whole)
		return 0;
	record->key = bytes + ENTRY_HEADER;
	record->value = record->key + record->key_size;
	return whole;
}
