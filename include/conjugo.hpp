// conjugo for C++17: owning handles, lambdas and exceptions, over conjugo.h.
// Vectors are contiguous containers of double. An exception thrown in a callback reaches the caller.
#ifndef CONJUGO_HPP
#define CONJUGO_HPP

#include "conjugo/blocks.hpp"
#include "conjugo/least_squares.hpp"
#include "conjugo/linear.hpp"
#include "conjugo/minimize.hpp"

#endif
