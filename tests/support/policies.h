/* Policies and fabrics that a test expects to be sound. Release each with shared_release(). */
#pragma once

#include "ib/fabric.h"
#include "sm/policy/policy.h"

struct policy *policy_from(const char *yaml);
/* `keys` is the text of its keys file. */
struct policy *policy_with_keys(const char *yaml, const char *keys);
struct fabric *generated_fabric(const char *generator, enum dialect dialect);

/* The port of a generated fabric's host with this number. */
static inline port_id generated_host(const struct fabric *fabric, unsigned number)
{
	return port_id_of(fabric, number, 1);
}
