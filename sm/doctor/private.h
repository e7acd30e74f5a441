/* What the files of the doctor share. */
#pragma once

#include <infiniband/umad_sm.h>

#include "ib/attr.h"
#include "ib/attr_opa.h"
#include "sm/doctor/doctor.h"

/* beliefs.c. In the order of the report. */

enum belief {
	BELIEF_ADAPTER,
	BELIEF_MODULE,
	BELIEF_PERMISSIONS,
	BELIEF_PORT,
	BELIEF_PORT_IS_FREE,
	BELIEF_NEIGHBOURS,
	BELIEF_NODE_INFO,
	BELIEF_UNIQUE_GUIDS,
	BELIEF_REPLY_FORM,
	BELIEF_REPLY_TIMES,
	BELIEF_PORT_INFO,
	BELIEF_RATES,
	BELIEF_SWITCH_INFO,
	BELIEF_UNICAST_SIZE,
	BELIEF_UNICAST_LAYOUT,
	BELIEF_MULTICAST,
	BELIEF_PKEY_SIZE,
	BELIEF_MANAGEMENT_PKEY,
	BELIEF_LANE_TABLES,
	BELIEF_SM_INFO,
	BELIEF_CAPABILITIES,
	BELIEF_REREGISTER,
	BELIEF_GUID_TABLE,
	BELIEF_FDR10,
	BELIEF_GENERAL_INFO,
	BELIEF_HIERARCHY,
	BELIEF_ONE_PLANE,
	BELIEF_PLANE_WIRING,
	BELIEF_VPORT_SUPPORT,
	BELIEF_VPORT_MODIFIERS,
	BELIEF_VPORT_LIDS,
	BELIEF_VPORT_PKEYS,
	BELIEF_NEIGHBOUR_FIELDS,
	BELIEF_BATCHES,
	BELIEF_ADAPTIVE_SUPPORT,
	BELIEF_ADAPTIVE_OFF,
	BELIEF_ADAPTIVE_ENTRIES,
	BELIEF_ADAPTIVE_GROUPS,
	BELIEF_COUNT
};

struct evidence {
	struct {
		uint64_t confirmed, contradicted;
		port_id where; /* of the first contradiction, or NO_PORT */
		char why[512], note[256];
	} on[BELIEF_COUNT];
};

/* One case. The words are for a contradiction; they name no device, as it may yet be disguised. */
bool weigh(struct evidence *evidence, enum belief belief, bool holds, port_id where,
	   const char *format, ...) G_GNUC_PRINTF(5, 6);
/* A case of a Get that should have been served. */
bool weigh_answer(struct evidence *evidence, enum belief belief, const struct twin *twin,
		  const struct answer *answer);
/* What was seen, whatever the verdict. */
void remark(struct evidence *evidence, enum belief belief, const char *format, ...)
	G_GNUC_PRINTF(3, 4);
/* `fabric` is NULL if none was read. `ok` is cleared by a contradiction that needs attention. */
json_t *beliefs_report(const struct evidence *evidence, const struct fabric *fabric, bool *ok);

/* host.c: false if no port could be opened. */
bool host_check(MaiPortSpec_t spec, const struct policy *policy, struct evidence *evidence,
		MaiPortInfo_t *port);

/* census.c: sends the Gets, finds the cables, and files the answers in a twin. */

struct census *census_new(IBhandle_t channel, const struct policy *policy, struct twin *twin,
			  struct evidence *evidence);
void census_free(struct census *census);
/* As doctor_step(). */
bool census_step(struct census *census, uint64_t *next);
/* An Aggregate, or several blocks at once, is compared with the single answers and not kept. */
void census_ask(struct census *census, port_id port, uint16_t attribute, uint32_t modifier);
/* It has left something out, for want of room. */
bool census_overflowed(const struct census *census);

/* questions.c */

enum { IB_POSITION_SHIFT = 28 }; /* in a multicast table's modifier */

uint32_t port_info_modifier(const struct fabric *fabric, port_id port);
/* Each round asks what the answers so far allow. False when there is no such round. */
bool questions_ask(struct census *census, const struct twin *twin, unsigned round);

static inline bool is_on_switch(const struct fabric *fabric, port_id port)
{
	return node_is_switch(node_of(fabric, port));
}

static inline bool is_end_port(const struct fabric *fabric, port_id port)
{
	return end_port_of(fabric, port) == port;
}

/* batches.c: Omni-Path's two ways to put several requests in one SMP. */

enum { BATCH_SIZE = 2 * (OPA_SEGMENT_HEADER_SIZE + OPA_MAP_SIZE) };

void batches_ask(struct census *census, const struct twin *twin, port_id port);
bool is_batch(enum dialect dialect, uint16_t attribute, uint32_t modifier);
void batch_write_aggregate(uint8_t *data);
/* `reply` may be NULL. */
void batch_judge(const struct twin *twin, struct evidence *evidence, port_id port,
		 uint16_t attribute, const Mai_t *reply);

/* vports.c */

enum { VPORT_ROUNDS = 4 };

void vports_ask(struct census *census, const struct twin *twin, port_id port, unsigned round);
void vports_judge(const struct twin *twin, struct evidence *evidence);

/* standard.c and vendor.c judge a whole twin. */

void standard_judge(const struct twin *twin, struct evidence *evidence);
void vendor_judge(const struct twin *twin, struct evidence *evidence);
/* The port by which a switch sends to a LID, or -1 if that is not known. */
int switch_exit(const struct twin *twin, port_id port0, lid_t lid);

/* adaptive.c */
void adaptive_ask_settings(struct census *census, const struct twin *twin, port_id port0);
void adaptive_ask_tables(struct census *census, const struct twin *twin, port_id port0);
void adaptive_judge(const struct twin *twin, struct evidence *evidence);
/* Then its static ports are in its adaptive table, which the second reads for switch_exit(). */
bool plain_table_is_idle(const struct twin *twin, port_id port0);
int adaptive_exit(const struct twin *twin, port_id port0, lid_t lid);
