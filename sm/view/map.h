/* map: what the web page draws, as compact JSON. docs/internals/page.md has its form. */
#pragma once

#include "sm/view/view.h"

/* It leaves out what has not changed since `view->known`, which may ask for "virtual" instead. */
void map_write(const struct view *view, FILE *out);
/* The virtual ports and alias GUIDs, which may be many and change often, as a list. */
void map_write_virtual(const struct view *view, FILE *out);
