/*
 * congestion: gives the devices the policy's congestion control. Unless the policy states whether
 * that is on, it sends nothing.
 *
 * It works between passes, on a channel and a pipeline of its own, so no repair waits for it. An
 * end port is visited after each set-up: it is asked what it has, its settings are read, and those
 * that differ are written.
 */
#pragma once

#include <jansson.h>

#include "sm/core/task.h"
#include "sm/sweep/model/model.h"

/* NULL if it can open no channel. */
struct congestion *congestion_new(struct task *task, struct model *model,
				  const struct intent *intent, struct error *err);
void congestion_free(struct congestion *congestion);

/* For a new term or policy. */
void congestion_reset(struct congestion *congestion);
/* Near the end of a pass, while the ports that were set up are still dirty. */
void congestion_note_ports(struct congestion *congestion);
/* Every device is read again. */
void congestion_audit(struct congestion *congestion);
/* Replies are always taken. Returns when to call it again. */
uint64_t congestion_step(struct congestion *congestion, bool may_send);
/* The first visits since a reset are under way, and have not taken long. A pass follows them. */
bool congestion_is_pending(const struct congestion *congestion);
/* For `status`. NULL unless it is in charge. */
json_t *congestion_describe(const struct congestion *congestion);
