/* Every time and duration is a count of microseconds in a uint64_t. */
#pragma once

#include <stdint.h>

#define MILLISECONDS(n) (UINT64_C(1000) * (n))
#define SECONDS(n) (UINT64_C(1000000) * (n))
#define NEVER UINT64_MAX
