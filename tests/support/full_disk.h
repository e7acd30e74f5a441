/* full_disk: makes every write by SQLite in this process fail with ENOSPC. */
#pragma once

#include <stdbool.h>

void set_disk_full(bool full);
