/* Copies and transpositions, as one library. */
#include "reorder/copy.h"
#include "reorder/transpose.h"
