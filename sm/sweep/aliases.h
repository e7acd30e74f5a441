/* aliases: writes the alias GUIDs that the SA has granted into their ports' GUID tables. */
#pragma once

#include "sm/sweep/state.h"

/* The phase. It only starts its requests. */
bool aliases_write(struct sweep *sweep);
