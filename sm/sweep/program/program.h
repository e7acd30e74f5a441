/*
 * program: makes the devices hold the intent, and writes only what differs from the cache.
 *
 * Most calls are phases of a pass. They only start their requests, and the next is called when all
 * have ended. So each step of a port's set-up is finished for the whole fabric before the next; a
 * port that fails at one is left out of the rest, and stays dirty.
 *
 * Multicast branches that the waves do not count on go before the first wave of unicast writes, and
 * new ones come after the last, so that the two kinds of route never close a loop between them.
 */
#pragma once

#include <jansson.h>

#include "sm/sweep/adaptive/adaptive.h"

struct program *program_new(const struct writer *writer, struct slices *slices,
			    struct adaptive *adaptive);
void program_free(struct program *program);
/* Takes up the intent's waves. Call it whenever they may have changed. */
void program_follow(struct program *program);

/* A block whose Set went unanswered is read again before anything is planned on it. */
void unicast_read(struct program *program);
void unicast_end_reading(struct program *program);
/*
 * Call it until it returns true. It stops early at a wave that must wait for packets to be flushed,
 * or that a switch did not take.
 */
bool unicast_write(struct program *program);
/* After exchange_yield(): notes how far the wave has got, so that it can be taken up again. */
void unicast_pause(struct program *program);
bool unicast_is_complete(const struct program *program);
/* When unicast_write() can go on, or NEVER. */
uint64_t unicast_next_wave(const struct program *program);
uint64_t unicast_blocks_written(const struct program *program);
/* How many blocks would have to be written for the switches to hold these routes. */
uint64_t unicast_count_differences(const struct model *model, const struct routes *routes);
/*
 * Cuts off the switches that forward but have never answered us, before tables change around them.
 * False if one of those, or a switch whose table could not be read, first gets another chance.
 */
bool blockers_isolate_hidden(struct program *program);

/* Before a term's first plan: finds the lanes that are in force, from one map a switch if none are.
 */
void lanes_sample(struct program *program);
void lanes_read(struct program *program);
/* Before any plan: tells the model which lanes routes may count on. */
void lanes_survey(struct program *program);
/* Before ports are set up: decides which are split. */
void lanes_follow(struct program *program);
/* After their VL tables, in this order. */
void lanes_write_lowering(struct program *program);
void lanes_write_raising(struct program *program);
void lanes_read_back(struct program *program);
/* Gives up the lanes of a switch that keeps failing those, so that its links can come up. */
void lanes_judge_switches(struct program *program);
void lanes_review(struct program *program);
/* When a flush that they wait for ends, or NEVER. */
uint64_t lanes_next_step(const struct program *program);

void multicast_read(struct program *program);
void multicast_prune(struct program *program);
void multicast_write(struct program *program);

/*
 * Points the end ports that were read since that round at us. It echoes all their other settings,
 * and so needs no plan.
 */
void ports_greet(struct program *program, uint32_t round);
void ports_begin(struct program *program);
void ports_write_keys(struct program *program);
void ports_write_info(struct program *program);
void ports_write_vls(struct program *program);
/* Those whose VLs change as they are armed, before their far ends. */
void ports_arm_early(struct program *program);
void ports_arm(struct program *program);
void ports_await_neighbours(struct program *program);
void ports_activate(struct program *program);
void ports_finish(struct program *program);
/* It carries traffic, by something other than the intent. Port 0 stands for a switch's tables too.
 */
bool port_is_behind(const struct program *program, port_id port);
/* Those that the SA has granted, into their ports' GUID tables. */
void aliases_write(struct program *program);

/* What an end port holds, into PKEYS_MAX entries. Returns how many, or 0 if that is unknown. */
unsigned partitions_held(const struct model *model, port_id port, uint16_t *keys);
/* Writes one port's table, if it is not as the grants say. */
void partitions_configure(struct program *program, port_id port);
bool partitions_are_held(const struct program *program, port_id port);
/* Counts the end ports that hold a key which the grants would take away. Names one in `example`. */
unsigned partitions_count_losers(const struct program *program, port_id *example,
				 uint16_t *example_key);

/* An audit compares every device with the cache, a slice at a time between passes. */
void audit_start(struct program *program);
void audit_stop(struct program *program);
/* After a pass: nodes that were silent get another turn. */
void audit_resume(struct program *program);
/* Sends a slice of reads, or ends the audit. False if there was nothing to do. */
bool audit_step(struct program *program);

/* From a switch's port. The link comes back in Init. */
void port_retrain(struct program *program, port_id port);

/* An operator's orders for a link. A disabled one stays so through reboots. */
enum port_order_kind { ORDER_DISABLE, ORDER_ENABLE, ORDER_RESET };

void port_control_load(struct program *program);
/* The same within a term: a port whose order has been withdrawn is enabled. */
void port_control_reload(struct program *program);
/* `port` is either end of the cable. This only says whether the order would be taken. */
int port_control_check(struct program *program, port_id port, enum port_order_kind kind,
		       struct error *err);
/* `port` becomes the switch port that will be acted on. */
int port_control_order(struct program *program, port_id *port, enum port_order_kind kind,
		       struct error *err);
/* Appends the ports that were disabled with this one behind them; with number 0, any of its node.
 */
void port_control_find_behind(const struct program *program, struct port_key far, GArray *ports);
/* Before anything is planned, so that what is shut out is never routed to or activated. */
void port_control_apply(struct program *program);
/* Links have changed, so the pass should start again. */
bool port_control_took_effect(const struct program *program);
/* Sets `avoid`, which is indexed by port, for each port that is to be disabled. */
void port_control_mark(const struct program *program, bool *avoid);
/* Appends an object for each disabled port. */
void port_control_describe(const struct program *program, json_t *held);
