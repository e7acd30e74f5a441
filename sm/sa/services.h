/* services: ServiceRecords, which hosts register for a lease or for good. */
#pragma once

#include "sm/sa/state.h"

/* Omni-Path's tools find the performance administrator by this. */
#define PA_SERVICE_ID UINT64_C(0x1100d03c34845555)

void services_start(struct sa *sa);
void services_stop(struct sa *sa);
/* `guids` is a set, of those who registered them. */
void services_drop_guids(struct sa *sa, GHashTable *guids);
/* Drops those whose lease is over. Returns when to call it next, or NEVER. */
uint64_t services_expire(struct sa *sa);

sa_list_t list_services;
sa_change_t set_service, delete_service;
