/* Winograd in f32, forward and backward data. */
#include "conv/winograd_floats.h"

#include "conv/winograd_stages.h"
