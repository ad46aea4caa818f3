// What scatter.c shares with its shortcut.
#pragma once

#include "core/operator.h"

extern const char *const UPDATE_NAMES[OP_XOR + 1];
