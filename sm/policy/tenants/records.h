/* records: tenants and their members in the ledger. docs/internals/state.md has the format. */
#pragma once

#include "sm/policy/tenants/tenants.h"

uint64_t tenant_tag(const char *name);

/* It counts anew each time, so that it outlasts a deletion on a manager that is out of touch. */
void record_put_tenant(struct ledger *ledger, uint16_t pkey,
		       const struct tenant_settings *settings);
void record_put_member(struct ledger *ledger, uint16_t pkey, uint64_t tag, const char *name,
		       bool limited, bool index0);
/* These hold even against a record that only another manager has. */
void record_withdraw_tenant(struct ledger *ledger, uint16_t pkey);
void record_withdraw_member(struct ledger *ledger, uint16_t pkey, const char *name);

/* Of either kind, or 0 if the key is malformed. */
uint16_t record_pkey(const struct ledger_record *record);
/* False if it is deleted or malformed. */
bool record_read_tenant(const struct ledger_record *record, struct tenant_settings *settings);
struct member_name record_member_name(const struct ledger_record *record);
/* NULL if it is deleted or malformed. Free it with g_free(). */
struct tenant_member *record_read_member(const struct ledger_record *record);

bool tenant_name_is_valid(const char *name);
bool host_name_is_valid(const char *name);
bool tenant_mtu_is_valid(unsigned code);
