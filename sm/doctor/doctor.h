/*
 * doctor: checks this host, and then holds what we believe of devices against what they answer.
 *
 * It is a client of the port, and the only method that it can send is Get. It walks the fabric by
 * itself, since a sweep passes over just the odd answers that matter here.
 */
#pragma once

#include <jansson.h>
#include <mai.h>

#include "ib/twin/twin.h"
#include "sm/policy/policy.h"

struct doctor;

/* Checks the host, and opens the port if it can. The policy gives M_Keys, and may name the port. */
struct doctor *doctor_new(const MaiPortSpec_t *port, const struct policy *policy);
void doctor_free(struct doctor *doctor);

/* Does what can be done now. False once all is read; else step again after doctor_wait(). */
bool doctor_step(struct doctor *doctor, uint64_t *next);
void doctor_wait(struct doctor *doctor, uint64_t next);

/* What has been read so far, or NULL if that is nothing. */
struct twin *doctor_twin(const struct doctor *doctor);
/* After the last step: whether the twin has all that could be reached, and else why not. */
int doctor_check_whole(const struct doctor *doctor, struct error *err);
/*
 * After the last step: {"ok", "dialect", "switches", "host_ports", "aggregation_nodes", "cables",
 * "gets", "beliefs"}. It calls devices what the twin calls them by then.
 */
json_t *doctor_report(const struct doctor *doctor);
