/*
 * opa_values: the values in opafm.xml, as opa-fm spells them.
 *
 * A function that takes an element reports a bad value among the faults, and returns `fallback`
 * for that or for NULL.
 */
#pragma once

#include "sm/policy/import/draft.h"
#include "sm/policy/import/xml.h"

typedef unsigned __int128 wide_id; /* an MGID, or a service ID */

/* An identifier is selected if it is in the range once it has been masked. */
struct id_set {
	wide_id first, last, mask;
};

/* Decimal, or hex after 0x. */
uint64_t opa_number(struct draft *draft, const struct element *element, uint64_t max,
		    uint64_t fallback);
/* Whether the child at `path`, such as <Enable>, is other than 0. */
bool opa_flag(struct draft *draft, const struct element *parent, const char *path, bool fallback);

/* These three are hex even without 0x. They return 0 for none. */
uint64_t opa_guid(struct draft *draft, const struct element *element);
uint16_t opa_pkey(struct draft *draft, const struct element *element);
/* From <ServiceID> or <MGID>, or either with Range or Masked after it. */
bool opa_id_set(struct draft *draft, const struct element *element, struct id_set *set);

/* "Unlimited" gives `fallback` too. An MTU is a code, and a rate is that of its code in Mb/s. */
unsigned opa_mtu(struct draft *draft, const struct element *element, unsigned fallback);
unsigned opa_rate(struct draft *draft, const struct element *element, unsigned fallback);
unsigned opa_percent(struct draft *draft, const struct element *element);

/* The later of <Name> and <Name_Int>, which gives the same setting as a code. */
const struct element *opa_either(const struct element *parent, const char *path);
bool opa_is_code(const struct element *element);

/* Warns of each child that is not among `names`, which are separated by spaces. */
void opa_check_tags(struct draft *draft, const struct element *parent, const char *names);
