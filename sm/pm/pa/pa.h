/*
 * pa: Omni-Path's performance administration, which opapaquery, opatop and opareport ask.
 *
 * It runs on the PM's thread and answers from the PM's readings, only as master and only to hosts
 * that hold the full management P_Key. It never touches a device. A request about an older
 * image waits, while another thread recalls that from history.
 */
#pragma once

#include "sm/core/task.h"
#include "sm/pm/history/recorder.h"

struct pa;

/* Opens a channel of its own. */
struct pa *pa_new(struct task *task, struct subnet *subnet, struct recorder *recorder,
		  struct error *err);
/* After the recorder. */
void pa_free(struct pa *pa);

/* How many lanes a poll must read, for all virtual fabrics to have theirs. */
unsigned pa_lane_count(const struct snapshot *snapshot);

void pa_add_image(struct pa *pa, const struct readings *readings);
void pa_forget_images(struct pa *pa);
/* Answers a few requests. Returns 0 if more may be waiting, or else NEVER. */
uint64_t pa_step(struct pa *pa, uint64_t now);
