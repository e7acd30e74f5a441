/*
 * commands: the sweep's part of the control socket.
 *
 *   drain    {"target", "force"}     undrain  {"target"}     port  {"target", "action"}
 *
 * Each result has "port", "text" and "complete".
 */
#pragma once

#include "sm/core/control.h"

extern const struct control_command sweep_commands[];
