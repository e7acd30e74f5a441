#include "sm/policy/tenants/records.h"

#include "ib/base/text.h"
#include "ib/wire.h"
#include "sm/policy/file/values.h"

/* In a conflict the greater value stays: the later tenant, and the limited member. */
enum {
	KEY_PKEY = FIELD(0, 0, 16),
	KEY_NAME_AT = 2,
	TENANT_CREATED = FIELD(0, 0, 64),
	TENANT_LASTS = FIELD(8, 0, 1),
	TENANT_IPOIB = FIELD(8, 1, 1),
	TENANT_MTU = FIELD(9, 0, 8),
	TENANT_RATE = FIELD(10, 0, 32),
	TENANT_NAME_AT = 14, /* it ends with a NUL */
	MEMBER_TAG = FIELD(0, 0, 64),
	MEMBER_LIMITED = FIELD(8, 0, 1),
	MEMBER_INDEX0 = FIELD(8, 1, 1),
	MEMBER_SIZE = 9,
};

enum { GUID_DIGITS = 16, GUID_SLIP = 2 };

struct key {
	uint8_t bytes[LEDGER_KEY_MAX];
	size_t size;
};

static struct key key_of(uint16_t pkey, const char *member)
{
	struct key key = { .size = KEY_NAME_AT + strlen(member) };

	field_put(key.bytes, KEY_PKEY, pkey);
	memcpy(key.bytes + KEY_NAME_AT, member, key.size - KEY_NAME_AT);
	return key;
}

uint64_t tenant_tag(const char *name)
{
	g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, name, -1);

	digest[2 * sizeof(uint64_t)] = '\0';
	return g_ascii_strtoull(digest, NULL, 16);
}

void record_put_tenant(struct ledger *ledger, uint16_t pkey, const struct tenant_settings *settings)
{
	uint8_t value[TENANT_NAME_AT + sizeof(settings->name)] = { 0 };
	size_t length =
		g_strlcpy((char *)value + TENANT_NAME_AT, settings->name, sizeof(settings->name));

	field_put(value, TENANT_CREATED, settings->created);
	field_put(value, TENANT_LASTS, !settings->transient);
	field_put(value, TENANT_IPOIB, settings->ipoib);
	field_put(value, TENANT_MTU, settings->mtu);
	field_put(value, TENANT_RATE, settings->rate_mbps);
	ledger_restate(ledger, LEDGER_TENANT, key_of(pkey, "").bytes, KEY_NAME_AT, value,
		       TENANT_NAME_AT + length + 1);
}

void record_put_member(struct ledger *ledger, uint16_t pkey, uint64_t tag, const char *name,
		       bool limited, bool index0)
{
	struct key key = key_of(pkey, name);
	uint8_t value[MEMBER_SIZE] = { 0 };

	field_put(value, MEMBER_TAG, tag);
	field_put(value, MEMBER_LIMITED, limited);
	field_put(value, MEMBER_INDEX0, index0);
	ledger_put(ledger, LEDGER_TENANT_MEMBER, key.bytes, key.size, value, sizeof(value));
}

void record_withdraw_tenant(struct ledger *ledger, uint16_t pkey)
{
	ledger_withdraw(ledger, LEDGER_TENANT, key_of(pkey, "").bytes, KEY_NAME_AT);
}

void record_withdraw_member(struct ledger *ledger, uint16_t pkey, const char *name)
{
	struct key key = key_of(pkey, name);

	ledger_withdraw(ledger, LEDGER_TENANT_MEMBER, key.bytes, key.size);
}

uint16_t record_pkey(const struct ledger_record *record)
{
	bool fits = record->kind == LEDGER_TENANT ? record->key_size == KEY_NAME_AT :
						    record->key_size > KEY_NAME_AT;
	uint16_t pkey = fits ? field_get(record->key, KEY_PKEY) : 0;

	return pkey < PKEY_DEFAULT ? pkey : 0;
}

bool tenant_name_is_valid(const char *name)
{
	return value_is_name(name) && strcmp(name, "default") != 0;
}

/* What looks like a GUID with a slip in it must not pass for a host that has yet to come. */
bool host_name_is_valid(const char *name)
{
	size_t length = strlen(name);
	bool is_hex = !name[strspn(name, G_CSET_DIGITS "abcdefABCDEF")];

	return length && length <= MEMBER_NAME_MAX && g_ascii_strncasecmp(name, "0x", 2) != 0 &&
	       !name[strspn(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-.")] &&
	       !(is_hex && length >= GUID_DIGITS - GUID_SLIP);
}

/* Those that both dialects have. */
bool tenant_mtu_is_valid(unsigned code)
{
	return code >= mtu_code(256) && code <= mtu_code(4096);
}

bool record_read_tenant(const struct ledger_record *record, struct tenant_settings *settings)
{
	if (record->value_size <= TENANT_NAME_AT)
		return false;
	*settings = (struct tenant_settings){ .created = field_get(record->value, TENANT_CREATED),
					      .transient = !field_get(record->value, TENANT_LASTS),
					      .ipoib = field_get(record->value, TENANT_IPOIB),
					      .mtu = field_get(record->value, TENANT_MTU),
					      .rate_mbps = field_get(record->value, TENANT_RATE) };
	text_clean(settings->name, record->value + TENANT_NAME_AT,
		   MIN(record->value_size - TENANT_NAME_AT, TENANT_NAME_MAX));
	return tenant_name_is_valid(settings->name) &&
	       (!settings->mtu || tenant_mtu_is_valid(settings->mtu));
}

struct member_name record_member_name(const struct ledger_record *record)
{
	struct member_name name = { "" };

	memcpy(name.text, record->key + KEY_NAME_AT, record->key_size - KEY_NAME_AT);
	return name;
}

struct tenant_member *record_read_member(const struct ledger_record *record)
{
	struct member_name name = record_member_name(record);
	uint64_t guid = member_guid(name.text);
	size_t size = strlen(name.text) + 1;

	if (record->value_size < MEMBER_SIZE || KEY_NAME_AT + size - 1 != record->key_size ||
	    (guid ? strcmp(name.text, member_name_of_guid(guid).text) != 0 :
		    !host_name_is_valid(name.text)))
		return NULL;
	struct tenant_member *member = g_malloc(sizeof(*member) + size);

	*member = (struct tenant_member){ .tag = field_get(record->value, MEMBER_TAG),
					  .limited = field_get(record->value, MEMBER_LIMITED),
					  .index0 = field_get(record->value, MEMBER_INDEX0) };
	memcpy(member->name, name.text, size);
	return member;
}
