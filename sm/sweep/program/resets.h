/* resets: keeps a host that was reset during its set-up from being activated without its tables. */
#pragma once

#include "sm/sweep/program/private.h"

/* Asks the switches of Armed hosts whether those may have been reset since they were read. */
void resets_rule_out(struct program *program);
/* True if this link's host still may have been. The next pass then sets it up afresh. */
bool resets_hold_back(struct program *program, port_id port);
