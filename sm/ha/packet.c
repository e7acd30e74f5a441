#include "sm/ha/packet.h"

#include <glib.h>

#include "ib/base/time.h"
#include "ib/wire.h"
#include "sm/policy/policy.h"

#define REQUEST_TIMEOUT MILLISECONDS(500)

/* From the end of the MAD header. The RMPP header before them is zero. */
enum {
	VERSION = FIELD(12, 0, 8),
	FLAGS = FIELD(13, 0, 8),
	SUBJECT = FIELD(14, 0, 16),
	SERIAL = FIELD(16, 0, 64),
	RUN = FIELD(24, 0, 64),
	FIRST_NUMBER = FIELD(32, 0, 64),
	SECOND_NUMBER = FIELD(40, 0, 64),
	SENDER = FIELD(48, 0, 64),
	BODY_SIZE = FIELD(56, 0, 8),
	SIGNED_AT = 12,
	BODY_AT = 57,
	TAG_AT = BODY_AT + PACKET_BODY_MAX,
	TAG_SIZE = 16,
	PACKET_SIZE = TAG_AT + TAG_SIZE,
};

unsigned packet_key_count(const struct policy *policy)
{
	const struct policy_secrets *secrets = &policy->secrets;

	return secrets->replication_secret ? 1 : 1 + secrets->previous_m_keys.count;
}

struct packet_key packet_key(const struct policy *policy, unsigned index)
{
	const struct policy_secrets *secrets = &policy->secrets;

	if (secrets->replication_secret)
		return (struct packet_key){ .secret = secrets->replication_secret };
	/* A previous key of 0 must not let in what is unsigned. */
	return (struct packet_key){ .m_key = (index ? secrets->previous_m_keys.at[index - 1] : 0) ?:
						     secrets->m_key };
}

/* The method is signed too, so that a request cannot be reflected as an answer. */
static void sign(uint8_t method, const uint8_t *data, struct packet_key key, uint8_t *tag)
{
	uint64_t m_key = htobe64(key.m_key);
	GHmac *hmac = key.secret ? g_hmac_new(G_CHECKSUM_SHA256, (const guchar *)key.secret,
					      strlen(key.secret)) :
				   g_hmac_new(G_CHECKSUM_SHA256, (const guchar *)&m_key,
					      m_key ? sizeof(m_key) : 0);
	uint8_t digest[32];

	g_hmac_update(hmac, &method, 1);
	g_hmac_update(hmac, data + SIGNED_AT, TAG_AT - SIGNED_AT);
	g_hmac_get_digest(hmac, digest, &(gsize){ sizeof(digest) });
	g_hmac_unref(hmac);
	memcpy(tag, digest, TAG_SIZE);
}

void packet_write(const struct packet *packet, struct packet_key key, Mai_t *mad)
{
	uint8_t *data = memset(mad->data, 0, PACKET_SIZE);

	mad->active &= ~MAI_ACT_PAYLOAD;
	mad->datasize = PACKET_SIZE;
	field_put(data, VERSION, packet->version);
	field_put(data, FLAGS, packet->flags);
	field_put(data, SUBJECT, packet->subject);
	field_put(data, SERIAL, packet->serial);
	field_put(data, RUN, packet->run);
	field_put(data, FIRST_NUMBER, packet->number);
	field_put(data, SECOND_NUMBER, packet->standing);
	field_put(data, SENDER, packet->sender);
	field_put(data, BODY_SIZE, packet->body_size);
	memcpy(data + BODY_AT, packet->body, packet->body_size);
	sign(mad->base.method, data, key, data + TAG_AT);
}

bool packet_read(const Mai_t *mad, struct packet *packet)
{
	const uint8_t *data = mai_data(mad);

	if (mai_data_size(mad) < PACKET_SIZE || field_get(data, BODY_SIZE) > PACKET_BODY_MAX)
		return false;
	*packet = (struct packet){
		.version = field_get(data, VERSION),
		.flags = field_get(data, FLAGS),
		.subject = field_get(data, SUBJECT),
		.serial = field_get(data, SERIAL),
		.run = field_get(data, RUN),
		.number = field_get(data, FIRST_NUMBER),
		.standing = field_get(data, SECOND_NUMBER),
		.sender = field_get(data, SENDER),
		.body_size = field_get(data, BODY_SIZE),
	};
	memcpy(packet->body, data + BODY_AT, packet->body_size);
	return true;
}

bool packet_is_signed(const Mai_t *mad, struct packet_key key)
{
	const uint8_t *data = mai_data(mad);
	uint8_t tag[TAG_SIZE], difference = 0;

	sign(mad->base.method, data, key, tag);
	for (unsigned i = 0; i < TAG_SIZE; i++)
		difference |= tag[i] ^ data[TAG_AT + i];
	return !difference;
}

void packet_request(IBhandle_t channel, lid_t lid, const struct packet *packet,
		    struct packet_key key)
{
	Mai_t mad = {
		.active = MAI_ACT_TYPE | MAI_ACT_BASE | MAI_ACT_ADDRINFO | MAI_ACT_DATA |
			  MAI_ACT_DATASIZE,
		.type = MAI_TYPE_EXTERNAL,
		.addrInfo.dlid = lid,
		.base = { .bversion = UMAD_BASE_VERSION,
			  .mclass = UMAD_CLASS_SUBN_ADM,
			  .cversion = UMAD_SA_CLASS_VERSION,
			  .method = UMAD_METHOD_GET,
			  .aid = PACKET_ATTRIBUTE },
	};

	packet_write(packet, key, &mad);
	mai_request(channel, &mad, REQUEST_TIMEOUT, 0);
}
