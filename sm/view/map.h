/* map: what the web page draws, as compact JSON. docs/internals/page.md has its form. */
#pragma once

#include "sm/view/view.h"

/* It leaves out what has not changed since `view->known`. */
void map_write(const struct view *view, FILE *out);
